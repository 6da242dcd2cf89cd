"""A made-up data set in VAST's layout."""

import csv

MAIN = ["post", "new_topic", "label", "new_id", "topic_str", "seen?"]
ANNOTATED = ["new_id", "argument", "topic", "label", "weights", "tf-idf"]
TEXT = 'Bans, as they say, "never work".'
WORDS = [("Bans", 0.5), (",", 0), ("as", 0), ("they", 0), ("say", 0), (",", 0), ('"', 0)]
WORDS += [("never", 2.0), ("work", 1), ('"', 0), (".", 0)]


def write_csv(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def write_vast(folder):
    """Train has ids 0 to 19, of which 0 is annotated and 1 only listed. Test annotates 200."""
    folder.mkdir(parents=True)

    def rows(first, count):
        return [[TEXT, "stale", i % 3, i, f"topic {i}", i % 2] for i in range(first, first + count)]

    write_csv(folder / "vast_train.csv", MAIN, rows(0, 20))
    write_csv(folder / "vast_dev.csv", MAIN, rows(100, 6))
    write_csv(folder / "vast_test.csv", MAIN, rows(200, 6))
    for split, id_, listed in (("train", 0, "0\n1\n"), ("test", 200, "200\n")):
        annotation = [id_, TEXT, "bans", 1, repr(WORDS), "[]"]
        write_csv(folder / f"processed_annotated_{split}.csv", ANNOTATED, [annotation])
        (folder / f"special_datapoints_{split}.txt").write_text(listed)
    return folder
