"""The questions for raters. Answers are stored as option numbers, so never reorder the options."""

from typing import Literal, NamedTuple

Kind = Literal["quality", "preference", "errors"]


class Question(NamedTuple):
    name: str
    text: str
    options: tuple[str, ...]  # numbered from 1


class Form(NamedTuple):
    instruction: str
    questions: tuple[Question, ...]
    examples: int  # the default number of examples to rate


NEITHER_IS_BETTER = 2
YES = 2
_NO_OR_YES = ("No", "Yes")

FORMS: dict[Kind, Form] = {
    "quality": Form(
        "A model gave each text the right label, and shaded the words that it rests on.",
        (
            Question(
                "congruity",
                "How well do the shaded words match the label?",
                ("Not at all", "Poorly", "Partly", "Well", "Very well"),
            ),
            Question(
                "sufficiency",
                "Could a person tell the label from the shaded words alone?",
                ("Certainly not", "Probably not", "Perhaps", "Probably", "Certainly"),
            ),
            Question(
                "irrelevance",
                "How often is a shaded word irrelevant to the label?",
                ("Never", "Rarely", "Sometimes", "Often", "Nearly always"),
            ),
        ),
        examples=40,
    ),
    "preference": Form(
        "Two models gave each text the right label, and shaded the words that they rest on. "
        "Which comes first changes from text to text.",
        (
            Question(
                "preference",
                "Which shading explains the label better?",
                ("The first", "Neither", "The second"),
            ),
        ),
        examples=40,
    ),
    "errors": Form(
        "A model gave each text a label other than the data's, and shaded the words that it rests "
        "on. Any number of the four faults may apply.",
        (
            Question("amount", "Are too few or too many words shaded?", _NO_OR_YES),
            Question(
                "content",
                "Does the shading miss something critical, such as a negation or part of a phrase?",
                _NO_OR_YES,
            ),
            Question(
                "complex",
                "Did the model miss complex language, such as sarcasm or an implicit reference?",
                _NO_OR_YES,
            ),
            Question("data", "Is the data's label wrong, or its topic nonsense?", _NO_OR_YES),
        ),
        examples=50,
    ),
}
