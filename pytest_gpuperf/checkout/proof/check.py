"""The proof that two sides ran their own code, and reached it by the same route."""

from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from ...errors import GpuperfError
from .. import git
from ..differences import Differences, same_content
from ..side import Side, WorkingTree
from . import toolchain
from .origins import Origin, Origins
from .ownership import Ownership
from .startup.sitecustomize import in_tree

_PYTHON = (".py", ".pyc")
_BUILD_IT = "The ini key gpuperf_build must build it, in the old tree or into $GPUPERF_SITE."
_INSTALL = (
    "Have the ini key gpuperf_build install the old code, as in: "
    'gpuperf_build = pip install --no-deps --target "$GPUPERF_SITE" .'
)


class Overwritten(GpuperfError):
    """The old code has built over a file that the working tree uses, so nothing can go on."""


class Proof:
    def __init__(self, working: WorkingTree, new: Side, old: Side, has_build: bool) -> None:
        self._working, self._new, self._old, self._has_build = working, new, old, has_build
        self._ownership = Ownership(new, old, working.rootdir)
        self._differences = Differences(new, old)
        self._superprojects = git.enclosing_trees(working.path)[1:]
        self.logs = {side: Origins(side.launch.import_log) for side in (new, old)}
        # All that each side has loaded and has been checked, and the project's files among it.
        self._seen: dict[Side, set[Origin]] = {new: set(), old: set()}
        self._own: dict[Side, set[Origin]] = {new: set(), old: set()}
        self._built_alike: set[str] = set()
        # What the run's own tests used from outside the tree, and when each was written.
        self._cached: dict[Path, int] = {}

    def read_logs(self) -> None:
        for file in self._working.built_outside():
            self._cached.setdefault(file, file.stat().st_mtime_ns)
        for log in self.logs.values():
            log.read()

    def _news(self, side: Side) -> list[Origin]:
        found = self.logs[side].loaded - self._seen[side]
        self._seen[side] |= found
        return sorted(found, reverse=True)

    def check(self) -> None:
        """Raises as soon as what has been loaded so far shows that the comparison is void."""
        new, old = self._new, self._old
        if escaped := self.logs[old].escaped:
            raise GpuperfError(
                f"in {old.name}, {min(escaped)} starts a Python that ignores PYTHONPATH, so it "
                "may run the working tree's code. Start that Python without -I, -E and `env -i`, "
                "or from the test itself, with subprocess and a list of arguments."
            )
        for origin in self._news(old):
            if self._is_in(old, origin.path):
                self._own[old].add(origin)
            else:
                self._refuse_if_shared(origin)
        for origin in self._news(new):
            if self._is_in(new, origin.path):
                self._own[new].add(origin)
            elif self._ownership.is_the_projects(origin):
                self._own[new].add(origin)
                self._refuse_if_stale(origin)
        self._refuse_other_tools()
        self._refuse_other_route(new, old)
        self._refuse_other_route(old, new)

    def check_libraries(self) -> None:
        """Once both sides have run all their tests. No import fails when ctypes finds nothing."""
        new, old = self._new, self._old
        made = [o for o in self._libraries(new) if self._is_built(new, o.path)]
        if made and not self._has_build and not old.copied and not self._libraries(old):
            raise self._other_route(new, old, made[0].path.name, made[0].path)

    def files(self) -> dict[str, bool]:
        """Each file of the project that a side loaded, and whether it differs between them."""
        new, old = (
            {origin.module or origin.path.name: origin.path for origin in self._distinct(side)}
            for side in (self._new, self._old)
        )
        return {
            name: name not in new or name not in old or not same_content(new[name], old[name])
            for name in new.keys() | old.keys()
        }

    def _distinct(self, side: Side) -> list[Origin]:
        """An extension module is also a mapped library, and a module may have two names."""
        return list({origin.path: origin for origin in sorted(self._own[side])}.values())

    def _libraries(self, side: Side) -> list[Origin]:
        return [origin for origin in self._distinct(side) if not origin.module]

    def _is_in(self, side: Side, path: Path) -> bool:
        if side.site and path.is_relative_to(side.site):
            return True
        return in_tree(str(path), str(side.tree), self._working.nested_trees)

    def _is_built(self, side: Side, path: Path) -> bool:
        if not path.is_relative_to(side.tree):
            return path.name.endswith(tuple(EXTENSION_SUFFIXES))
        name = path.relative_to(side.tree).as_posix()
        return name not in side.files and name not in side.copied

    def _refuse_if_shared(self, origin: Origin) -> None:
        what = origin.module.partition(".")[0] or origin.path.name
        shared = f"both sides load {what} from the same place, {origin.path}."
        if self._working.holds(origin.path):
            raise GpuperfError(
                f"{shared} Load it by a path relative to the code. If it is built, build the old "
                "code's own with the ini key gpuperf_build."
            )
        for tree in self._superprojects:
            if in_tree(str(origin.path), str(tree), self._working.nested_trees):
                raise GpuperfError(
                    f"{shared} Run pytest from {tree}, with a ref of that repository."
                )
        if self._ownership.is_the_projects(origin):
            raise GpuperfError(f"{shared} {_INSTALL}")
        if origin.path in self._cached:
            self._refuse_a_shared_build(origin.path, shared)

    def _refuse_a_shared_build(self, file: Path, shared: str) -> None:
        """A cache that is keyed by content never rewrites a file, and is safe to share."""
        remedy = (
            "Have the ini key gpuperf_build build the old code's, and find it by a path relative "
            "to the tree, or through a variable such as BUILD_DIR."
        )
        if not file.exists() or self._cached[file] != file.stat().st_mtime_ns:
            raise Overwritten(
                f"{shared} It may now hold the old code, so clear that cache. {remedy}"
            )
        if source := self._differences.may_be_in(file, self._working.builds):
            raise GpuperfError(f"{shared} It may be built from {source}, which differs. {remedy}")

    def _refuse_other_tools(self) -> None:
        """Unless the change itself is to how the code is built."""
        old, new = (self._compiled(side) for side in (self._old, self._new))
        for name in sorted(old.keys() & new.keys() - self._built_alike):
            self._built_alike.add(name)
            how = toolchain.difference(old[name], new[name])
            if how and not self._differences.changes_the_build:
                raise GpuperfError(
                    f"{self._old.name} has built {name} with other tools than {self._new.name}: "
                    f"{how}. Have the ini key gpuperf_build build it in the same way."
                )

    def _compiled(self, side: Side) -> dict[str, Path]:
        """By name. A side's own build may lie in a view of a folder outside its tree."""
        own = [o for o in self._distinct(side) if o.path.suffix not in _PYTHON]
        outside = self._cached.keys() | set(map(side.views.place, self._cached))
        paths = [o.path for o in own] + [o.path for o in self._seen[side] if o.path in outside]
        return {path.name: path for path in paths}

    def differing(self) -> set[str]:
        """The project's files that differ, of those that a side used or built its code from."""
        names = set()
        for side in (self._new, self._old):
            own = self._distinct(side)
            paths = [*(origin.path for origin in own), *self.logs[side].opened]
            inside = (path for path in paths if path.is_relative_to(side.tree))
            names |= {path.relative_to(side.tree).as_posix() for path in inside}
            names |= {name for origin in own for name, _ in self._ownership.sources(origin)}
            for file in self._compiled(side).values():
                made_from = self._working.builds.made_from(file) or self._differences.sources
                names |= made_from | self._differences.build_files
        return self._differences.among(names)

    def _refuse_if_stale(self, origin: Origin) -> None:
        if self._ownership.is_stale(origin):
            raise GpuperfError(
                f"the new side loads {origin.path}, which is a copy of the old code and not of the "
                "working tree. Install the project again."
            )

    def _refuse_other_route(self, side: Side, other: Side) -> None:
        """One side loaded something built, where the other made do without it."""
        # What today's tests ask for, the old code may simply not have yet.
        missing = self.logs[other].missing
        wanted = {module for module, importer in missing if self._is_the_sides_own(other, importer)}
        theirs = {origin.module: origin.path for origin in self._own[other]}
        for module, path in sorted(self._own[side]):
            if not module or not self._is_built(side, path):
                continue
            if module in theirs:  # a compiled module may stand in front of both sides' source
                is_python = theirs[module].suffix == ".py" and path.suffix != ".py"
                sources = self._ownership.sources(Origin(module, theirs[module]))
                is_other_route = is_python and any(name in side.files for name, _ in sources)
            else:
                is_other_route = module in wanted
            if is_other_route:
                raise self._other_route(side, other, module, path)

    def _is_the_sides_own(self, side: Side, path: Path) -> bool:
        is_copied = any(path == side.tree / name for name in side.copied)
        return any(origin.path == path for origin in self._own[side]) and not is_copied

    def _other_route(self, side: Side, other: Side, what: str, path: Path) -> GpuperfError:
        for_the_old = _BUILD_IT if self._has_build else _INSTALL
        remedy = "Build the working tree too." if other is self._new else for_the_old
        return GpuperfError(
            f"the sides take different routes: {side.name} loads {what} from {path}, which "
            f"{other.name} has not built. {remedy}"
        )
