"""Generate docs/api.md from the numpydoc docstrings of the public API. Run it with `make docs`.

Griffe parses the source without importing it, so no optional dependency is needed.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import griffe

REPOSITORY_ROOT = Path(__file__).parents[1]

# Everything that these packages export is public.
PUBLIC_PACKAGES = (
    "ctlog",
    "ctlog.batch",
    "ctlog.grading",
    "ctlog.sawing",
    "ctlog.simulate",
    "ctlog.surface",
    "ctlog.training",
)
# Names that are public under the path of the module that defines them.
PUBLIC_MODULE_MEMBERS = (
    "ctlog.calibrate.fit.fit_profile",
    "ctlog.calibrate.profile.Profile",
    "ctlog.calibrate.profile.Reference",
    "ctlog.calibrate.rods.measure_rods",
    "ctlog.calibrate.samples.read_samples",
    "ctlog.surface.cuts.CutRules",
    "ctlog.surface.face.grade",
)
# Members of public classes that exist for ctlog's own packages, and may change.
INTERNAL_MEMBERS = {
    "BoardInspector": ("camera", "detector", "method_name", "validate_options"),
    "Grid": ("compute_step_mm",),
    "Log": ("__init__", "grain_volume", "meshes", "original_checksums"),
    "Mill": ("compute_displaced_value", "compute_nominal_size_mm", "from_dict"),
    "Model": ("context_layers", "layers", "window_layers"),
    "PhotoClassifier": (
        *("calibration", "from_features", "from_state_dict", "method", "method_name"),
        *("to_state_dict", "weights"),
    ),
    "Product": ("from_dict", "to_dict"),
    "SawLine": ("find_fixed_pattern", "from_dict", "to_dict"),
}

INTRODUCTION = """\
# API reference

<!-- Generated from the docstrings by `make docs`. Do not edit. -->

The names on this page are public, and all others may change. Arrays are indexed (slice, row, \
column), and lengths are in mm. [Python](python.md) is the introduction."""

Section = griffe.DocstringSectionKind


def load_public_objects() -> dict[str, griffe.Object]:
    """Return each public class, function and constant by its public path, grouped by package."""
    collection = griffe.load(
        "ctlog", search_paths=[REPOSITORY_ROOT], docstring_parser="numpy", allow_inspection=False
    ).modules_collection
    paths = [
        f"{package}.{name}"
        for package in PUBLIC_PACKAGES
        for name in get_exported_names(collection[package])
    ]
    objects = {}
    for path in sorted([*paths, *PUBLIC_MODULE_MEMBERS], key=get_sort_key):
        member = collection[path]
        target = member.final_target if member.is_alias else member
        if not target.is_module:
            objects[path] = target
    return objects


def get_exported_names(package: griffe.Module) -> list[str]:
    """Return `__all__`, or else the names that the package's lazy-loading stub imports."""
    if package.exports:
        return list(map(str, package.exports))
    stubs = (path.read_text("utf-8") for path in package.filepath.parent.glob("__init__.pyi"))
    return re.findall(r"\b(\w+) as \1\b", "".join(stubs))


def get_package_name(path: str) -> str:
    return ".".join(path.split(".")[:-1][:2])


def get_sort_key(path: str) -> tuple[str, str]:
    return get_package_name(path), path.casefold()


def iter_public_members(
    cls: griffe.Class, objects: dict[str, griffe.Object]
) -> Iterator[griffe.Object]:
    """Yield the members of `cls`, including those inherited from a class that is not public."""
    public_paths = {public_object.path for public_object in objects.values()}
    owners = [cls, *(base for base in cls.mro() if base.path not in public_paths)]
    for owner in owners:
        for name, member in owner.members.items():
            is_overridden = owner is not cls and name in cls.members
            if not (name.startswith("_") or is_overridden or is_internal(owner, name)):
                yield member


def is_internal(cls: griffe.Class, name: str) -> bool:
    return name in INTERNAL_MEMBERS.get(cls.name, ())


def is_property(member: griffe.Object) -> bool:
    return "property" in member.labels


def get_entries(documented: griffe.Object, kind: Section) -> list:
    """Return the entries of every docstring section of one kind."""
    sections = documented.docstring.parse(warnings=False) if documented.docstring else []
    return [entry for section in sections if section.kind is kind for entry in section.value]


def get_results(function: griffe.Object) -> list:
    return get_entries(function, Section.returns) + get_entries(function, Section.yields)


def get_descriptions(documented: griffe.Object, kind: Section) -> dict[str, str]:
    """Map each parameter or attribute name to its description. An entry can list several names."""
    return {
        name.strip(" *"): entry.description
        for entry in get_entries(documented, kind)
        for name in entry.name.split(",")
    }


def get_parameters(documented: griffe.Object) -> list[griffe.Parameter]:
    """Return the parameters of a function, or of a class's explicit public constructor."""
    if documented.is_class:
        constructor = documented.members.get("__init__")
        if not constructor or not constructor.lineno or is_internal(documented, "__init__"):
            return []
        documented = constructor
    return [
        parameter for parameter in documented.parameters if parameter.name not in ("self", "cls")
    ]


def get_fields(cls: griffe.Class, objects: dict[str, griffe.Object]) -> list[griffe.Attribute]:
    """Return the public fields of a dataclass or named tuple."""
    return [
        member
        for member in iter_public_members(cls, objects)
        if member.is_attribute
        and not is_property(member)
        and member.annotation
        and "instance-attribute" in member.labels
        and not (cls.members.get("__init__") and cls.members["__init__"].lineno)
    ]


def iter_omissions(
    path: str, documented: griffe.Object, objects: dict[str, griffe.Object]
) -> Iterator[str]:
    """Yield a message for each part of a public object that its docstring does not describe."""
    if not documented.docstring:
        yield f"{path}: no docstring"
        return
    if documented.is_attribute:
        return
    descriptions = get_descriptions(documented, Section.parameters)
    actual = {name for name, description in descriptions.items() if description}
    expected = {parameter.name for parameter in get_parameters(documented)}
    if documented.is_class:
        fields = {field.name for field in get_fields(documented, objects)}
        for name in sorted(fields - get_descriptions(documented, Section.attributes).keys()):
            yield f"{path}: attribute {name} is not described"
        for member in iter_public_members(documented, objects):
            if member.is_function or is_property(member):
                yield from iter_omissions(f"{path}.{member.name}", member, objects)
    # The summary line is sufficient for the result of a function without parameters.
    elif expected and str(documented.returns) != "None" and not get_results(documented):
        yield f"{path}: no Returns or Yields section"
    for name in sorted(actual ^ expected):
        yield f"{path}: parameter {name} is {'not described' if name in expected else 'unknown'}"


def find_omissions(objects: dict[str, griffe.Object]) -> list[str]:
    return [message for path in objects for message in iter_omissions(path, objects[path], objects)]


def format_code(value: object) -> str:
    return f"`{value}`".replace("|", r"\|") if value is not None else ""


def format_cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def format_table(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> Iterator[str]:
    """Yield the table, without the columns that are empty in every row."""
    columns = [index for index in range(len(headings)) if any(row[index] for row in rows)]
    if rows:
        lines = (headings, ("---",) * len(headings), *rows)
        yield "\n".join(f"| {' | '.join(line[index] for index in columns)} |" for line in lines)


def format_text(documented: griffe.Object) -> Iterator[str]:
    for section in documented.docstring.parse(warnings=False) if documented.docstring else []:
        if section.kind is Section.text:
            yield section.value
        elif section.kind is Section.admonition:
            yield f"**{section.title}.** {section.value.description}"


def format_parameters(documented: griffe.Object) -> Iterator[str]:
    descriptions = get_descriptions(documented, Section.parameters)
    rows = []
    for parameter in get_parameters(documented):
        prefix = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind.value)
        keyword_note = " (keyword only)" * (parameter.kind is griffe.ParameterKind.keyword_only)
        rows.append(
            (
                format_code(f"{prefix or ''}{parameter.name}") + keyword_note,
                format_code(parameter.annotation),
                "" if prefix else format_code(parameter.default),
                format_cell(descriptions.get(parameter.name, "")),
            )
        )
    yield from format_table(("Parameter", "Type", "Default", "Description"), rows)


def format_errors(documented: griffe.Object) -> Iterator[str]:
    for error in get_entries(documented, Section.raises):
        yield f"**Raises** `{error.annotation}`. {format_cell(error.description)}"


def format_function(function: griffe.Function) -> Iterator[str]:
    if "classmethod" in function.labels:
        yield "*Class method.*"
    yield from format_text(function)
    yield from format_parameters(function)
    if str(function.returns) != "None":
        description = " ".join(entry.description for entry in get_results(function))
        yield f"**Returns** `{function.returns}`. {' '.join(description.split())}".rstrip()
    yield from format_errors(function)


def format_attributes(cls: griffe.Class, objects: dict[str, griffe.Object]) -> Iterator[str]:
    rows = {}
    is_enum = any(str(base).endswith("Enum") for base in cls.bases)
    fields = {field.name: field for field in get_fields(cls, objects)}
    for entry in get_entries(cls, Section.attributes):
        for name in map(str.strip, entry.name.split(",")):
            field = fields.get(name)
            annotation = field.annotation if field else entry.annotation
            rows[name] = annotation, field and field.value, entry.description
    for member in iter_public_members(cls, objects):
        if is_property(member) and member.docstring:
            rows[member.name] = member.annotation, None, " ".join(format_text(member))
        elif member.is_attribute and is_enum:
            rows[member.name] = None, member.value, rows.get(member.name, ("",))[-1]
    yield from format_table(
        ("Attribute", "Type", "Value" if is_enum else "Default", "Description"),
        [
            (format_code(name), format_code(annotation), format_code(default), format_cell(text))
            for name, (annotation, default, text) in rows.items()
        ],
    )


def format_class(path: str, cls: griffe.Class, objects: dict[str, griffe.Object]) -> Iterator[str]:
    public_bases = [name for name, base in objects.items() if base in cls.resolved_bases]
    yield f"*Subclass of `{public_bases[0]}`.*" if public_bases else "*Class.*"
    yield from format_text(cls)
    yield from format_parameters(cls)
    yield from format_attributes(cls, objects)
    yield from format_errors(cls)
    for member in iter_public_members(cls, objects):
        if member.is_function:
            yield f"#### `{path}.{member.name}`"
            yield from format_function(member)


def format_reference(objects: dict[str, griffe.Object]) -> str:
    paths_by_package: dict[str, list[str]] = {}
    for path in objects:
        paths_by_package.setdefault(get_package_name(path), []).append(path)
    index_rows = [
        (
            f"`{package}`",
            ", ".join(
                f"[{path.rpartition('.')[2]}](#{path.replace('.', '').lower()})" for path in paths
            ),
        )
        for package, paths in paths_by_package.items()
    ]
    blocks = [INTRODUCTION, *format_table(("Package", "Names"), index_rows)]
    for package, paths in paths_by_package.items():
        blocks.append(f"## Package {package}")
        for path in paths:
            documented = objects[path]
            blocks.append(f"### `{path}`")
            if documented.is_class:
                blocks += format_class(path, documented, objects)
            elif documented.is_function:
                blocks += format_function(documented)
            else:
                blocks += ["*Constant.*", *format_text(documented)]
    return "\n\n".join(blocks) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only list incomplete docstrings")
    args = parser.parse_args()
    objects = load_public_objects()
    if not args.check:
        (REPOSITORY_ROOT / "docs" / "api.md").write_text(format_reference(objects), "utf-8")
    if omissions := find_omissions(objects):
        raise SystemExit("\n".join(omissions))


if __name__ == "__main__":
    main()
