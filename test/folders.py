"""What tests of the commands' outputs share."""

import shutil


def contents(folder):
    """Every file's bytes, hidden ones too, by its relative path."""
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def writable_copy(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for path in (target, *target.rglob("*")):
        path.chmod(0o755)
    return target


def drop_manifests(folder):
    """Leaves the folder as a release without manifests wrote it."""
    manifests = list(folder.rglob(".kinema4d-*.json"))
    assert manifests
    for manifest in manifests:
        manifest.unlink()


def forbid(monkeypatch, name):
    """Makes the command crash if it reaches this costly step."""

    def reached(*arguments, **options):
        raise AssertionError(f"{name} was reached")

    monkeypatch.setattr(name, reached)
