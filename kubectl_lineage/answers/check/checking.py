"""Applies a policy to a target."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kubectl_lineage.answers.check import code, runs
from kubectl_lineage.answers.check.allowed import Allowed, foreign_sources
from kubectl_lineage.answers.check.ancestry import Ancestry, WalkToTrainings
from kubectl_lineage.answers.check.banned import Ban, banned_sources, bans_of
from kubectl_lineage.answers.check.lookalikes import lookalikes
from kubectl_lineage.answers.check.made import MADE, starting_writes, unmade_files, unrecorded_members
from kubectl_lineage.answers.check.policy import Policy, Rule
from kubectl_lineage.answers.check.unseen import unseen_sources
from kubectl_lineage.answers.check.violations import Judgement, Violation
from kubectl_lineage.answers.graph.walk import WalkUp
from kubectl_lineage.answers.question import Question
from kubectl_lineage.answers.targets import Target

FRESH = Rule("fresh")


def judge(
    question: Question, target: Target, policy: Policy, staleness: Sequence[str], repository: code.Repository
) -> Judgement:
    """`staleness` has the reasons why the store may lack runs or tags."""
    notes: list[str] = []
    bans: list[Ban] = []
    for rule in policy.named("not-from", "not-tagged", "not-read"):
        with rule.blamed():
            bans += bans_of(question, rule, notes)
    allowed = Allowed(question, policy.named("only-from"))
    writes = [write for member in target.of_files for write in starting_writes(question, member)]
    # Paths then start at the weights.
    writes.sort(key=lambda write: (question.roles.of(write.file) != "model", -(write.file.size or 0)))
    whole = Ancestry(question, target.runs, writes, WalkUp(question.flows, question.progress))

    found = [Violation(FRESH, f"the store may be stale: {reason}", is_unknown=True) for reason in staleness]
    found += [violation for member in target.of_files for violation in unmade_files(whole, member)]
    found += [*unrecorded_members(question, target), *runs.unsuccessful(whole, writes)]
    found += runs.incomplete(whole, target)
    found += _bans(whole, target, [ban for ban in bans if ban.rule.name != "not-read"], follows_descent=True)
    if policy.named("not-read"):
        trainings = Ancestry(question, target.runs, writes, WalkToTrainings(question))
        found += _bans(trainings, target, [ban for ban in bans if ban.rule.name == "not-read"], follows_descent=False)
    if policy.named("only-from"):
        found += foreign_sources(whole, Rule("only-from"), allowed)
    if policy.named("not-from", "not-tagged", "only-from"):
        found += unseen_sources(whole)
    elif policy.named("not-read"):
        found += unseen_sources(trainings)
    found += _software(whole, policy, repository)

    accepted: list[Violation] = []
    violations: list[Violation] = []
    for violation in found:
        if violation.gap and policy.accepts(violation.gap, violation.message):
            accepted.append(violation)
        else:
            violations.append(violation)
    rules = [FRESH, MADE, runs.SUCCEEDED, runs.COMPLETE, *policy.rules]
    return Judgement(target.name, rules, [whole.runs[run] for run in whole.visits], violations, accepted, notes)


def _bans(ancestry: Ancestry, target: Target, bans: Sequence[Ban], follows_descent: bool) -> list[Violation]:
    """Once a rule is proven broken, it adds nothing to say what else might break it."""
    if not bans:
        return []
    proven = list(banned_sources(ancestry, target, bans))
    broken = {violation.rule for violation in proven}
    undecided = [ban for ban in bans if ban.rule not in broken]
    return [*proven, *(lookalikes(ancestry, undecided, follows_descent) if undecided else ())]


def _software(ancestry: Ancestry, policy: Policy, repository: code.Repository) -> Iterator[Violation]:
    # A pushed commit says nothing of code that is not in it.
    if rules := policy.named("clean-code", "pushed-code"):
        yield from code.unclean_code(ancestry, rules[0], repository)
    if rules := policy.named("pushed-code"):
        yield from code.unpushed_code(ancestry, rules[0], repository)
    if images := policy.named("allow-image"):
        yield from runs.foreign_images(ancestry, images)
    if rules := policy.named("hashed-inputs"):
        yield from runs.unhashed_inputs(ancestry, rules[0])
