"""Taking a census, and reading it."""
import json

from support.harness import run_tool


def take(pid, *arguments, **options):
    """The census of one process, with all its owners. They must add up."""
    result = run_tool("census", "-p", pid, "--no-children", "--json", "-T", 0, *arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    census, = json.loads(result.stdout)["census"]
    for place, prefix in (("host", ""), ("device", "device_")):
        parts = [census[f"unexplained_{prefix}bytes"], census[f"other_{prefix}bytes"],
                 *(owner[f"{place}_bytes"] for owner in census["owners"])]
        assert sum(parts) == census[f"{place}_bytes"] and min(parts) >= 0
    return census


def owner(census, name):
    found = [each for each in census["owners"] if each["name"] == name]
    assert len(found) == 1, (name, [each["name"] for each in census["owners"]])
    return found[0]


def host_bytes(census, **wanted):
    return sum(each["host_bytes"] for each in census["owners"] if wanted.items() <= each.items())


def bytes_within(census, name):
    """Of a variable, and of the owners that are parts of it."""
    return sum(each["host_bytes"] for each in census["owners"] if f"{each['name']}.".startswith(f"{name}."))


def is_explained(census):
    return not census["partial"] and census["unexplained_bytes"] <= 0.05 * census["host_bytes"]
