"""Tables and figures as HTML, Markdown and LaTeX. Every cell is text, and is escaped here."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from evaluator.ranking.figures import HTML, Figure
from evaluator.ranking.resampling import LEAST_CLUSTERS, RESAMPLES
from evaluator.ranking.schemes import MEAN_RANK, Schemes

STATISTICS = (
    f"Standard errors come from {RESAMPLES:,} paired, seeded bootstrap resamples of whole {{unit}}. "
    "Intervals are Wilson's on the effective sample size for {bounded}, and Student's otherwise, "
    "both at 95%. Rank intervals and the chance of first place are read from the same resamples. All pairs "
    "were compared by paired t-tests with Holm's correction at the 5% level. With fewer than "
    f"{LEAST_CLUSTERS} {{unit}}, and for metrics of whole sets, none of these is given."
)
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*-`'"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Placing(NamedTuple):
    name: str
    rank: int | None
    score: float
    interval: tuple[float, float] | None
    rank_interval: tuple[int, int] | None = None
    p_first: float | None = None
    separable_from_first: bool | None = None


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()


def table_of(caption: str, corner: str, cells: pd.DataFrame) -> Table:
    return Table(caption, [corner, *cells], list(cells.astype("str").fillna("").itertuples(name=None)))


def score_text(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}" if 0 < abs(value) < 0.01 else f"{value:.4f}"


def _interval_text(low: float, high: float) -> str:
    ends = score_text(low), score_text(high)
    return " to ".join(ends) if ends[0] != ends[1] else f"{low:.10g} to {high:.10g}"


def ranking_table(caption: str, metric: str, placings: Sequence[Placing]) -> Table:
    header = ["Name", "Rank", metric, "95% interval", "Rank interval", "Chance of 1st", "Against 1st"]
    rows = [
        [
            placing.name,
            str(placing.rank or ""),
            score_text(placing.score),
            _interval_text(*placing.interval) if placing.interval else "",
            " to ".join(map(str, dict.fromkeys(placing.rank_interval or ()))),
            "" if placing.p_first is None else f"{placing.p_first:.1%}",
            {None: "", True: "behind", False: "not separable"}[placing.separable_from_first],
        ]
        for placing in placings
    ]
    kept = [at for at in range(len(header)) if any(row[at] for row in rows)]
    return Table(caption, [header[at] for at in kept], [[row[at] for at in kept] for row in rows])


def scheme_tables(schemes: Schemes | None) -> list[Table]:
    if schemes is None:
        return []
    ranks = pd.DataFrame(schemes.ranks, schemes.names).astype(str)
    for scheme, names in schemes.lacking.items():
        ranks.loc[names, scheme] = "none"
    ranks[MEAN_RANK] += [f" ({mean:.2f})" for mean in schemes.mean_ranks]
    tau = pd.DataFrame(schemes.tau).T.map("{:.2f}".format, na_action="ignore")
    return [
        table_of("Ranks under each scheme.", "Name", ranks),
        table_of("Kendall's tau between the schemes.", "Scheme", tau),
    ]


def paper_files(title: str, sections: Sequence[Section]) -> dict[str, str]:
    files = {
        "report.html": HTML.get_template("paper.html").render(title=title, sections=sections),
        "tables.md": "\n".join(_markdown(sections)),
        "tables.tex": "\n".join(["% Needs \\usepackage{booktabs}.", *_latex(sections)]),
    }
    for number, section in enumerate(sections, start=1):
        files.update({f"figures/{number}-{figure.name}.svg": str(figure.svg) for figure in section.figures})
    return files


def _markdown(sections: Sequence[Section]) -> Iterator[str]:
    def text(plain: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|~&$#!@]|:(?=\S)", r"\\\g<0>", " ".join(plain.split()))

    for section in sections:
        yield f"## {text(section.title)}\n"
        yield from (f"{text(paragraph)}\n" for paragraph in section.paragraphs)
        for table in section.tables:
            lines = [" | ".join(map(text, row)) for row in (table.header, *table.rows)]
            lines.insert(1, " | ".join(["---", *["---:"] * (len(table.header) - 1)]))
            yield f"{text(table.caption)}\n\n" + "".join(f"| {line} |\n" for line in lines)


def _latex(sections: Sequence[Section]) -> Iterator[str]:
    def text(plain: str) -> str:
        # Braces keep a bracket from becoming the last line's argument, and two dashes from joining.
        return re.sub(
            r"[&%$#_{}\\~^<>|\[\]*`]|-(?=-)|'(?=')", lambda sign: _LATEX[sign[0]], " ".join(plain.split())
        )

    for section in sections:
        yield f"\\subsection*{{{text(section.title)}}}\n"
        yield from (f"{text(paragraph)}\n" for paragraph in section.paragraphs)
        for table in section.tables:
            header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
            yield rf"\begin{{table}}[htbp]\centering\caption{{{text(table.caption)}}}"
            yield rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}"
            yield from (
                r"\toprule",
                header,
                r"\midrule",
                *rows,
                r"\bottomrule",
                "\\end{tabular}\\end{table}\n",
            )
