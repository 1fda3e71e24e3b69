"""A dictionary in words, for the terminal and the page."""

from compolab.errors import printable
from compolab.explain.dictionary import Record
from compolab.measure.display import print_table


def print_dictionary(dictionary: Record) -> None:
    lines = [f"{name} = {value}" for name, value in dictionary.get("group", {}).items()]
    print(*map(printable, [*lines, summary(dictionary)]), sep="\n")
    if not dictionary["explained"]:
        counts = [[x["message"], f"{x['count']:,}"] for x in dictionary["commonest_messages"]]
        print_table(["commonest messages"], ["count"], counts)
    if dictionary["entries"]:
        rows = [cells(entry) for entry in dictionary["entries"]]
        columns = [name for name in rows[0] if any(row[name] for row in rows)]
        print_table(columns, [], [[row[name] for name in columns] for row in rows])
    for heading, lines in remarks(dictionary).items():
        print(f"{heading}:", *(printable(f"  {line}") for line in lines), "", sep="\n")


def summary(dictionary: Record) -> str:
    rows, explained = f"{dictionary['rows']:,} messages", dictionary["explained"]
    if not explained:
        return f"{rows}. They have no attributes for words to stand for."
    if not dictionary["entries"]:
        return f"{rows}. No piece of them goes with a value more than chance would explain."
    return (
        f"{rows}. The dictionary explains {explained['symbols']:.0%} of the symbols said."
        f" For {explained['values']:.0%} of the values meant, the message has one of its words."
    )


def cells(entry: Record) -> dict[str, str]:
    """An entry's row in the table."""
    example, swap = entry["examples"][0], entry["swap"]
    verdict = "confirmed" if swap and swap["confirmed"] else "not confirmed"
    return {
        "attribute": entry["attribute"],
        "value": entry["value"],
        "word": entry["word"],
        "position": "any" if entry["position"] is None else str(entry["position"]),
        "precision": f"{entry['precision']:.2f}",
        "recall": f"{entry['recall']:.2f}",
        "swap": f"{swap['before']:.2f} → {swap['after']:.2f}, {verdict}" if swap else "",
        "example": f"{example['message']} = {', '.join(example['meaning'].values())}",
    }


def remarks(dictionary: Record) -> dict[str, list[str]]:
    synonyms, ambiguous = dictionary["synonyms"], dictionary["ambiguous"]
    found = {
        "Synonyms": [f"{value_of(x)}: {', '.join(map(word_of, x['words']))}" for x in synonyms],
        "Ambiguous": [f"{word_of(x)}: {', '.join(map(value_of, x['values']))}" for x in ambiguous],
        "Values with no word": [", ".join(map(value_of, dictionary["no_word"]))],
    }
    return {heading: lines for heading, lines in found.items() if any(lines)}


def word_of(entry: Record) -> str:
    return f"“{entry['word']}”" + ("" if entry["position"] is None else f" at {entry['position']}")


def value_of(entry: Record) -> str:
    return f"{entry['attribute']} = {entry['value']}"
