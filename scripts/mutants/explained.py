"""The mutants that are not run, since no scenario or test can tell them from the library."""

import re
from dataclasses import dataclass

from .mutant import Mutant


@dataclass(frozen=True)
class Explained:
    file: str
    # Some text of the mutant's line, and a regular expression for its title.
    line: str
    title: str
    reason: str

    def covers(self, mutant: Mutant) -> bool:
        is_there = mutant.file.endswith(self.file) and self.line in mutant.line
        return is_there and bool(re.search(self.title, mutant.title))


IN_PROGRAM_ORDER = "it orders two read-modify-writes of the keepers' count, and loom never reorders those"
PROTOCOL = [
    Explained("biased/table.rs", "LENT[word].fetch_and(", "", "only membarrier needs it: proofs/membarrier catches it"),
    Explained("queue/roster.rs", "compiler_fence(", "", "it matters only to the child of a `fork`, and no model forks"),
    Explained("table/books.rs", "wake_sleepers(", "", "every call that waits has an alarm, which the next line rings"),
    Explained("table/books.rs", "load_after_releases()", "", "the scan's fence comes before any use, and acquires"),
    Explained(
        "table/record.rs",
        "self.opened.store(tenancy.bits() | len",
        "in shrink",
        "the fence of `publish` comes just before, unless the lease has 2**32 keys",
    ),
    Explained("table/slot.rs", "is_handed_over.swap(1,", "Release", "the fence of `publish` comes just before"),
    Explained("table/slot.rs", "is_handed_over.swap(0,", "Acquire", "the scan's fence comes just after"),
    Explained("table/record.rs", ".swap(tenancy.bits(), AcqRel)", "to Release", IN_PROGRAM_ORDER),
    Explained("table/record.rs", ".fetch_update(AcqRel,", "AcqRel to Acquire", IN_PROGRAM_ORDER),
]

LOGIC = [
    Explained("word.rs", "const ", r"\| with \^", "it joins bits that do not overlap"),
    Explained(".rs", "= 1 << 0;", "<< with >>", "`1 >> 0` is the same"),
]
