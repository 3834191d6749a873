"""The sections of a command's help."""

import re


def test_score_help_lists_each_option_once_under_its_topic(cli):
    sections = re.findall(r"^(\S.*):\n((?:  .*\n)+)", cli("score", "--help"), re.MULTILINE)
    flags_by_heading = {heading: re.findall(r"^  (--[\w-]+)", text, re.MULTILINE) for heading, text in sections}
    assert "--weights" in flags_by_heading["Model options"]
    assert "--window" in flags_by_heading["Recordings: time windows"]
    assert "--severities" in flags_by_heading["Options of robustness benchmarks"]
    all_flags = [flag for flags in flags_by_heading.values() for flag in flags]
    assert len(all_flags) == len(set(all_flags)) > 50
