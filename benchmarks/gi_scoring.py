"""GI task 1's nine metrics and their groups, against plain NLTK and rouge-score calls for the official five.

Libraries and WordNet are loaded; every cache of texts, words and synsets is emptied before each timing.
"""

import statistics
import time

from nltk.tokenize import NLTKWordTokenizer
from nltk.translate.bleu_score import corpus_bleu
from nltk.translate.meteor_score import single_meteor_score
from rouge_score.rouge_scorer import RougeScorer

from evaluator.benchmarks import find_config, format_of
from evaluator.benchmarks.runs import read_run
from evaluator.metrics.answers import labels
from evaluator.metrics.texts import bleu, meteor, rouge
from evaluator.metrics.texts.wordnet import load_wordnet
from evaluator.reading import replies
from evaluator.scoring.scores import score
from tests.support.needs import SCORING


def plain(pairs):
    words, scorer = NLTKWordTokenizer().tokenize, RougeScorer(["rouge1", "rouge2", "rougeL"])
    for reference, answer in pairs:
        scorer.score(reference, answer)
        single_meteor_score(words(reference), words(answer), wordnet=load_wordnet())
    corpus_bleu(
        [[bleu.tokens(reference)] for reference, _ in pairs], [bleu.tokens(answer) for _, answer in pairs]
    )


def seconds(work, *arguments):
    times = []
    for _ in range(8):
        tokenizer = bleu._tokenizer()
        caches = (
            bleu._grams,
            labels.labels,
            replies.final_answer,
            rouge.tokens,
            meteor.tokens,
            meteor._stem,
            meteor._synonyms,
        )
        for cache in (*caches, tokenizer.__call__, tokenizer._post_tokenizer.__call__):
            cache.cache_clear()
        load_wordnet()._synset_offset_cache.clear()
        started = time.perf_counter()
        work(*arguments)
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def main():
    task = find_config("gi-2025").task(1)
    for case, target in (("noisy", 5), ("real-model", 2.5)):
        folder = SCORING / "golden/gi-2025/1" / case
        items = format_of(task).references(folder / "references.jsonl")
        run = read_run(task, folder / "predictions_1.json", items)
        ours = seconds(score, task, items, run)
        baseline = seconds(plain, [(item.references[0], run[item.key].text) for item in items])
        times = f"{ours * 1000:.0f} ms against {baseline * 1000:.0f} ms"
        print(f"{case}: {times}, {baseline / ours:.1f} times (target {target})")


if __name__ == "__main__":
    main()
