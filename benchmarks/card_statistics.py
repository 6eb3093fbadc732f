"""How often a card's intervals cover the truth, and how often it calls a gap real."""

from tests.support.cards import called_real, change_coverage, gap_coverage

BOARDS = 2000


def main():
    for options in ({}, {"questions": 4}, {"chance": 0.9, "gap": 0.05}, {"chance": 0.58, "gap": 0.36}):
        print(f"a gap's interval, {options}: {gap_coverage(BOARDS, **options):.1%} (target 93 to 97)")
    for rows, lost, gained in (
        (50, 0.1, 0.1),
        (50, 0.3, 0.05),
        (75, 0.15, 0.05),
        (75, 0.04, 0.02),
        (500, 0.1, 0.05),
    ):
        covered = change_coverage(5 * BOARDS, rows=rows, lost=lost, gained=gained)
        print(
            f"a change's interval, {rows} rows, {lost} lost, {gained} gained: {covered:.1%} (target 93 to 97)"
        )
    for sizes, chance, questions in (
        ({"site": 20}, 0.5, 1),
        ({"site": 20}, 0.7, 1),
        ({"site": 20}, 0.9, 1),
        ({"site": 20}, 0.7, 4),
        ({"sex": 2, "age": 5, "site": 13}, 0.7, 1),
    ):
        found = called_real(BOARDS, sizes, lambda _, chance=chance: chance, questions=questions)
        print(f"no gap in {sizes}, at {chance}, {questions} a case: real on {found:.1%} (target at most 6)")
    found = called_real(
        BOARDS, {"sex": 2, "age": 5, "site": 13}, lambda own: 0.4 + 0.2 * own["sex"], column="sex"
    )
    print(f"a gap of 0.2 between two of 20 groups: found on {found:.1%} (target at least 80)")


if __name__ == "__main__":
    main()
