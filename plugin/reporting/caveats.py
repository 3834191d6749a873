"""The caveats of results, as sentences of a methods paragraph."""

import re
from collections import defaultdict
from collections.abc import Sequence

from striate.benchmarks.presentation.text import format_list
from striate.benchmarks.results import Result
from striate.reporting.grouping import group_results

# The notes that are abbreviated for a terminal, or that name a file, and their wording in a paper.
REWORDINGS = {
    r"Left out(.*?): (.*)\.": r"we excluded \2\1.",
    r"Excluded: (.*)": r"we excluded \1",
    r"Splits left out (.*)": r"the splits excluded \1",
    r"Nested selection among (\d+) layers: (.*) chose (.*)\.": r"\2 chose \3 among \1 candidate layers.",
    r"Run by Brain-Score's own code(.*)": r"the score was computed by Brain-Score's own code\1",
    r"The layer map is that of the run's last checkpoint.*": "the layer was chosen for the run's last checkpoint.",
}
# Any other first word may be a proper noun, and keeps its capital.
COMMON_FIRST_WORD = re.compile(r"(The|A|An|As|All|Clean|Each|For|In|Its|No|Not|Only|Some|There|These|This)\b")


def describe_caveats(results: Sequence[Result]) -> list[str]:
    """State each distinct caveat once, with its benchmarks, and its models unless it applies to all of them."""
    benchmarks_by_caveat = defaultdict(list)
    for protocol_results in group_results(results, lambda result: result.protocol):
        for caveat in dict.fromkeys(caveat for result in protocol_results for caveat in result.caveats):
            for benchmark, scope in _list_scopes(caveat, protocol_results):
                benchmarks_by_caveat[_reword_caveat(caveat), scope].append(benchmark)
    clauses_by_subject = defaultdict(list)
    for (clause, scope), benchmarks in benchmarks_by_caveat.items():
        clauses_by_subject[format_list(benchmarks) + scope].append(clause.removesuffix("."))
    return [f"On {subject}, {'; '.join(clauses)}. " for subject, clauses in clauses_by_subject.items()]


def _list_scopes(caveat: str, results: Sequence[Result]) -> list[tuple[str, str]]:
    """Return the label and the phrase for the models that have `caveat`, among `results` with one protocol."""
    if all(caveat in result.caveats for result in results):
        return [(results[0].protocol, "")]
    scopes = []
    for variant_results in group_results(results, lambda result: result.variant):
        subjects = []
        for seeds in group_results(variant_results, lambda result: result.model):
            seed_count = sum(caveat in seed.caveats for seed in seeds)
            if seed_count == len(seeds):
                subjects.append(seeds[0].model)
            elif seed_count:
                subjects.append(f"{seed_count} of the {len(seeds)} seeds of {seeds[0].model}")
        if subjects:
            scopes.append((variant_results[0].variant, f", for {format_list(subjects)}"))
    return scopes


def _reword_caveat(caveat: str) -> str:
    """Return `caveat` as a clause that continues a sentence."""
    for pattern, template in REWORDINGS.items():
        if match := re.fullmatch(pattern, caveat):
            return match.expand(template)
    return caveat[0].lower() + caveat[1:] if COMMON_FIRST_WORD.match(caveat) else caveat
