"""`list`."""

import dataclasses

from regretless.cli import options
from regretless.cli.options import Json


def list_names(as_json: Json = False) -> None:
    """List the policies, model classes and problems, with their settings."""
    from regretless import models, policies, problems
    from regretless.base.settings import headline
    from regretless.studies.specs import catalogue

    found = {
        kind: {
            name: {"summary": headline(cls), "settings": [f.name for f in dataclasses.fields(cls)]}
            for name, cls in catalogue(package).items()
        }
        for kind, package in (("policies", policies), ("models", models), ("problems", problems))
    }
    lines = []
    for kind, entries in found.items():
        lines.append(f"\n{kind.capitalize()}")
        for name, entry in entries.items():
            lines.append(f"  {name:<17}{entry['summary']}")
            lines += [f"  {'':<17}settings: {', '.join(entry['settings'])}"] * bool(
                entry["settings"]
            )
    lines.append(
        "\nWrite name(setting=value, ...), as in 'ucb(linear)' or 'cheating-code(arms=64)'."
    )
    options.show(as_json, lambda: found, lambda: "\n".join(lines).lstrip())
