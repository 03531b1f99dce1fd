"""Translation of the Python parameters in the library's messages to command-line flags.

The library writes a parameter in backticks, as a keyword argument: `data=`, `trust="pkg.Class"`,
`allow_missing_baseline=True` or `settings=["keep_rows=false"]`.
"""

import re

_PARAMETERS = """
    against allow_missing_baseline axes baseline boundaries by cluster data entry id jobs max_drop
    metric min_gain min_score name only out preset reasons rounds settings significant target
    time_limit trust worst
""".split()
_FLAG_NAMES = frozendict(settings="set", name="as")
"""The flags whose name differs from the parameter's."""
_KEYWORD_ARGUMENT = re.compile(rf'`({"|".join(_PARAMETERS)})=(|True|"[^`]*"|\["[^`]*"\])`')
_STRING_LITERAL = re.compile('"([^"]*)"')


def translate_parameters(message: str) -> str:
    """Return `message` with each keyword argument written as its flag."""
    return _KEYWORD_ARGUMENT.sub(_format_flag, message)


def _format_flag(keyword_argument: re.Match[str]) -> str:
    """Format the flag once per string in the argument's value, or alone if there are none."""
    parameter, value = keyword_argument.groups()
    flag_name = _FLAG_NAMES.get(parameter, parameter)
    flag = "--" + flag_name.replace("_", "-")

    strings = _STRING_LITERAL.findall(value)
    if not strings:
        return flag
    return " ".join(f"{flag} {string}" for string in strings)
