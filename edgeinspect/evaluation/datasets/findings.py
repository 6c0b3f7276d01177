"""Groups and words the problems that the audit finds in a data set."""

from dataclasses import dataclass

EXAMPLES_SHOWN = 3
LONGEST_EXAMPLE = 300

HEADINGS = {
    "unboxed": "Bad parts that lack boxes, so they teach and score no boxes",
    "similar_classes": "Near-identical class names, kept apart; rename one if they mean the same",
    "merged_classes": "Class names that differ only in case or spacing, merged",
    "unnamed_classes": "Classes have numbers only; name them in data.yaml or classes.txt",
    "unused_classes": "Classes with no box to train on",
    "duplicates_across_splits": "Duplicates across splits, which flatter the scores; keep each in one split",
    "repeats_across_splits": "Shots of one part in several splits, moved so that none is trained on",
    "duplicates": "Duplicate images",
    "boxes_outside": "Boxes that reach outside the image, clipped",
    "empty_boxes": "Boxes with no area inside the image, dropped",
    "repeated_boxes": "Repeated boxes, counted once",
    "unlabelled": "Images without labels, taken as good parts",
    "resized": "Images resized or turned since they were labelled, with their boxes moved to match",
    "left_out": "Images left out",
    "missing_images": "Labels without an image",
    "labelled_twice": "Images with two label files that disagree; the first that marks a defect is used",
    "extra_columns": "Extra columns in YOLO files, and how they were read",
    "splits": "Splits not used as given",
}


@dataclass(frozen=True)
class AuditFinding:
    kind: str
    """This is a key of HEADINGS."""
    cases: tuple[str, ...]

    def __str__(self) -> str:
        more = len(self.cases) - EXAMPLES_SHOWN
        examples = "; ".join(map(shortened, self.cases[:EXAMPLES_SHOWN]))
        examples += f"; and {more} more" if more > 0 else ""
        return f"{HEADINGS[self.kind]} ({len(self.cases)}): {examples}"


def shortened(text: str) -> str:
    half = LONGEST_EXAMPLE // 2
    return text if len(text) <= LONGEST_EXAMPLE else f"{text[:half]} ... {text[-half:]}"


Notes = list[tuple[str, str]]
"""Each note is a kind of problem and one case of it, gathered while reading."""


def group_notes(notes: Notes) -> list[AuditFinding]:
    """Returns one finding for each kind, the most serious first."""
    findings = [AuditFinding(kind, tuple(case for noted, case in notes if noted == kind)) for kind in HEADINGS]
    return [finding for finding in findings if finding.cases]
