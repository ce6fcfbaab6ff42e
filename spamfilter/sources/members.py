"""Choose the members of an archive that would be read if it were unpacked."""

from collections.abc import Iterator

from spamfilter.sources.archives import Listing
from spamfilter.sources.items import Rules
from spamfilter.sources.layout import is_maildir, mail_names

# What a folder holds: a tree for each subfolder, and a size for each file.
Tree = dict[str, "Tree | int"]


class Folder:
    """A folder in an archive. `path` is empty, or ends in a slash."""

    def __init__(self, path: str, tree: Tree) -> None:
        self.path = path
        self._tree = tree

    @classmethod
    def root(cls, listing: Listing) -> "Folder":
        """Arrange an archive's members in their folders."""
        root: Tree = {}
        for name, size in listing.items():
            *folders, last = f"{name}/".split("/") if size is None else name.split("/")
            tree = root
            for folder in filter(None, folders):
                if not isinstance(inner := tree.get(folder), dict):
                    inner = tree[folder] = {}
                tree = inner
            if size is not None and last:
                tree.setdefault(last, size)
        return cls("", root)

    def below(self, path: str) -> "Folder | None":
        """Return the folder at a path within this one, if there is one."""
        folder = self
        for name in filter(None, path.split("/")):
            if not isinstance(tree := folder._tree.get(name), dict):
                return None
            folder = Folder(f"{folder.path}{name}/", tree)
        return folder

    def packed(self) -> "Folder":
        """Return the folder that was packed: the deepest that holds everything."""
        folder = self
        while not folder._is_maildir():
            names = mail_names(folder._tree) or [n for n in folder._tree if folder.below(n)]
            hides_mail = any(
                inner._is_maildir() for inner in folder._folders() if inner.name not in names
            )
            if len(names) != 1 or hides_mail or not (only := folder.below(names[0])):
                break
            folder = only
        return folder

    @property
    def name(self) -> str:
        """The last part of the path."""
        return self.path[:-1].rpartition("/")[2]

    def files(self, rules: Rules) -> Iterator[tuple[str, str | None]]:
        """Yield each file to read, or with an objection, each file or folder not to."""
        maildir = self._is_maildir()
        stack = [f for f in self._folders() if f.name in ("cur", "new")] if maildir else [self]
        while stack:
            folder = stack.pop()
            for name in mail_names(folder._tree):
                inner = folder.below(name)
                if inner and (maildir or inner._is_maildir()):
                    continue
                if folder._tree[name] == 0 and f"{name}.msf" in folder._tree:
                    continue  # an empty folder of Thunderbird's
                objection = rules.objection(name) if rules.objection and not maildir else None
                if inner and not objection:
                    stack.append(inner)
                else:
                    yield folder.path + name, objection

    def maildir_with_mail(self) -> "Folder | None":
        """Return a Maildir below this folder that is not empty."""
        stack = self._folders()[::-1]
        while stack:
            folder = stack.pop()
            if folder._is_maildir() and next(folder.files(Rules()), None):
                return folder
            stack += folder._folders()[::-1]
        return None

    def _folders(self) -> list["Folder"]:
        return [folder for name in sorted(self._tree) if (folder := self.below(name))]

    def _is_maildir(self) -> bool:
        return is_maildir(lambda name: isinstance(self._tree.get(name), dict))
