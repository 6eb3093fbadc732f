"""The replies are model-written, after the habits of common model families."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluator.reading.chosen import chosen_letter
from evaluator.reading.replies import final_answer
from tests.support.challenges import item
from tests.support.scores import value

LESIONS = {"A": "cyst", "B": "abscess", "C": "glioma", "D": "infarct"}
WRAPPINGS = [
    "{}<|im_end|>",
    "<s> {}</s><pad><pad>",
    "{}<end_of_turn>\n<start_of_turn>user\nAnd this?",
    "{}<\uff5cend\u2581of\u2581sentence\uff5c>",
    "<think>Is the answer A?</think>\n\n{}",
    "The answer is A, or not.\n</think>\n\n{}",
    "{}\n<think>On second thought, A",
    "<unused94>thought\nA rim.<unused95>{}",
    "\u25c1think\u25b7A?\u25c1/think\u25b7{}",
    "[THINK]A?[/THINK]{}",
    "<|channel|>analysis<|message|>A?<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "## Thinking\n\nA rim.\n\n## Final Response\n\n{}",
    "<think>A?</think><answer>{}</answer>",
    "It has a rim. <|begin_of_box|>{}<|end_of_box|>",
    "<SUMMARY>I look.</SUMMARY><REASONING>A rim.</REASONING><CONCLUSION>{}</CONCLUSION>",
    "So $\\boxed{{\\text{{{}}}}}$.",
    "User: Answer: A or B?\nAssistant: {}",
    "**{}**",
    "{}\nQuestion: And this?\nAnswer: A",
    "{}\nUSER: And this?\nASSISTANT: A",
    "{}<|im_end|>\n<|im_start|>assistant\n",
    'Here it is:\n```json\n{{"answer": "{}", "why": "no cyst"}}\n```',
    "\x1b[32m{}\x1b[0m\x00",
    "*{}*",
    "`{}`",
    "**Answer:** {}",
    "### Answer\n\n{}",
    "I see a rim. The answer is {}",
    "The answer is A. Final answer: {}\n\nExplanation: no rim.",
    "{}\nExplanation: no rim.",
    '```json\n{{"reasoning": "A rim", "answer": "{}"}}\n```',
    "['{}']",
    "\u7b54\u6848\uff1a{}",
    "\ufeff{}\u200b\r\n",
]


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_the_final_answer_is_found(wrapping):
    for answer in ("yes", "left lobe; <5mm", "T2*", "\u809d\u810f", "-12.5"):
        if not (answer == "T2*" and "*{}" in wrapping):
            assert final_answer(wrapping.format(answer)) == answer
    for choice in ("C", "C. glioma", "glioma"):
        assert chosen_letter(wrapping.format(choice), LESIONS) == "C"


CHOSEN = {
    "C": [
        *(
            "c",
            "(c)",
            "[C]",
            "C.",
            "C)",
            "\uff23",
            "Option C",
            "Glioma.",
            "C: glioma",
            "C - glioma",
            "glioma (C)",
        ),
        *("C, glioma", "Answer:C because it enhances", "The answer is C, based on shape", "It is a C"),
        *(
            "Option C is correct",
            "C is the one",
            "The lesion is a glioma.",
            "A glioma is seen.",
            "I choose C",
        ),
        *("Not A, but C.", "C, not A", "It is a glioma rather than an abscess.", "The answer is a glioma."),
        *("A cyst is unlikely. This is a glioma.", "Is it a cyst or an abscess? It is a glioma."),
        "C. glioma\nAn abscess would have a rim, and a cyst a wall.",
        "C. Glioma. Unlike an abscess, it has no rim.",
        "Answer: C. Abscess is less likely.",
        "Answer: C\nA is wrong, because there is no wall.",
        "The answer is C. The answer is not B.",
        "The answer is C. A common wrong answer is B.",
        "Option A would have a thin wall, and option B a rim. The answer is C.",
        "My first answer is B, but the territory is not vascular. Final answer: C",
        "A. cyst\nB. abscess\nC. glioma\nD. infarct\n\nC",
        "A. cyst: no wall\nB. abscess: no rim\nThe best option is C.",
        "A, B and D are incorrect, so C.",
        "The answer is C. This answer is based on the rim, which a cyst lacks.",
        "A cyst has a wall.\n\n**C. Glioma**",
        "A cyst has a wall. So the best choice would be C.",
        "Option C is correct. Option A describes a wall.",
        "A mass with no edema suggests glioma.",
        *("The findings suggest C.", "The answer is c, because of its shape"),
        "Vitamin D is low. I think it is C.",
        "\u7b54\u6848\u662fC\u3002",
    ],
    "A": [
        "A",
        "a.",
        "A cyst",
        "The answer is A because of the wall.",
        "A is correct",
        "Answer: A\nA wall is seen.",
    ],
    "": [
        *(
            "",
            "A, B, C, D",
            "A or C",
            "Answer: A and C",
            "A/B",
            "(A), (C)",
            "A B C D",
            "ABCD",
            "cyst; glioma",
        ),
        *("A. cyst\nB. abscess\nC. glioma\nD. infarct", "A\nC", "A. cyst B. abscess", "A. glioma"),
        *(
            "The answer is either A or maybe C.",
            "It could be a cyst or a glioma.",
            "\\boxed{A} or \\boxed{C}",
        ),
        *("Not A.", "The answer is not A.", "It is not a cyst.", "Neither A nor B.", "Option A is wrong."),
        *(
            "A cyst can be ruled out.",
            "A) is incorrect",
            "I cannot tell.",
            "A lesion is seen",
            "Is it a cyst?",
        ),
        *("A. B. C. D.", "A - B", "B. or maybe C.", "Glioma is absent.", "Negative for glioma", "Glioma: No"),
        *("E", "<think>C", "Hepatitis B", "B-cell lymphoma", "cystic", "A. no wall\nB. no rim"),
    ],
}


@pytest.mark.parametrize("letter", CHOSEN)
def test_a_reply_chooses_one_option_or_none(letter):
    read = {reply: chosen_letter(reply, LESIONS) for reply in CHOSEN[letter]}
    assert {reply: found for reply, found in read.items() if found != letter} == {}


@pytest.mark.parametrize(
    "texts",
    [
        ["H. pylori", "C. difficile", "S. aureus", "E. coli", "A. fumigatus"],
        ["No fatty liver", "Fatty liver", "None of the above", "Both A and B", "Not sure"],
        ["T2", "T2*", "T1_CE", "T1"],
        ["2", "2.5", "12", "-2", "<2", ">2"],
        ["Yes", "No"],
        ["\u5de6\u80ba", "\u53f3\u80ba"],
    ],
)
def test_an_options_own_text_always_counts(texts):
    options = dict(zip("ABCDE" + "F", texts, strict=False))
    for letter, text in options.items():
        for reply in (
            text,
            f"{letter}. {text}",
            f"The answer is {text.lower()}.",
            f"I see {text} here".replace(" here", "."),
        ):
            assert chosen_letter(reply, options) == letter, reply


@given(st.text(), st.sampled_from(WRAPPINGS))
def test_any_text_is_read_as_an_option_or_as_none(text, wrapping):
    assert chosen_letter(wrapping.format(text), LESIONS) in ("", *LESIONS)


@pytest.mark.parametrize(
    "metric",
    ["accuracy", "answer_accuracy", "f1", "rouge1", "rouge2", "rougeL", "bleu", "meteor", "keyword_recall"],
)
@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        ("\u809d\u810f", "\u809d\u810f\u3002", "\u5de6\u80ba"),
        (
            "\u043f\u0435\u0447\u0435\u043d\u044c",
            "\u041f\u0435\u0447\u0435\u043d\u044c.",
            "\u043f\u043e\u0447\u043a\u0430",
        ),
        ("\u0926\u093f\u0932", "\u0926\u093f\u0932\u0964", "\u0926\u093e\u0932"),
        ("\u0643\u0628\u062f", "\u0643\u0628\u062f\u06d4", "\u0642\u0644\u0628"),
        ("h\u00e9patique", "He\u0301patique<|im_end|>", "h\u00e9patite"),
        ("<5mm", "**<5mm**", ">5mm"),
        ("-", "-", ""),
    ],
)
def test_unofficial_metrics_know_a_right_answer_in_any_script(metric, reference, right, wrong):
    items = [item(reference, keywords=(reference,))]
    good, bad = (value(metric, items, [reply]) or 0 for reply in (right, wrong))
    assert good == 1 and bad < 0.7
