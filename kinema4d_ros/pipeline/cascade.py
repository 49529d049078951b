"""The compact model answers at once; a slow model is asked only where its answer could change the verdict."""

from kinema4d_ros.core.findings import Finding
from kinema4d_ros.core.verdict import Verdict


def needs_refining(verdict: Verdict) -> bool:
    """Whether the plan makes an allowed contact, and nothing blocks it yet."""
    return verdict.status != "unsafe" and any(
        f.kind == "contact" and f.object is not None for f in verdict.findings
    )


def provisional(verdict: Verdict, slow_model: str) -> Verdict:
    """The first verdict with the doubt that another follows, so that it is never `safe`."""
    note = Finding(
        "provisional", False, f"The model {slow_model} has yet to check the contact; its verdict follows."
    )
    return verdict.with_findings(note)


def refined(first: Verdict, second: Verdict) -> Verdict:
    """The slow model's verdict. It can add to the first one's doubts, and never clears one."""
    kept = [f for f in first.findings if f.status != "safe" and f not in second.findings]
    return second.with_findings(*kept)
