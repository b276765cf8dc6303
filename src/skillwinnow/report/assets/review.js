// The plan under review: a candidate and the reviewer's overrides. It is always valid for `apply`.

const DEFAULT_REDUCED_WEIGHT = 0.5;
const SUMMARY_LABELS = { keep: "adjust", downweight: "down-weight" };

const isAddition = ({ action }) => action === "add" || action === "restore";

function isChange({ action, weight, version, edits, archive_versions: archivedVersions }) {
  if (action === "keep") return Boolean(weight || version || edits || archivedVersions);
  return action !== "skip";
}

// Return a key that is equal for decisions that are the same option in a skill's menu.
function getOptionKey(decision) {
  const { action, into, version, edits } = decision;
  if (action !== "keep") return JSON.stringify([action, into]);
  return JSON.stringify([action, version ?? Boolean(edits), isChange(decision)]);
}

const isSameOption = (first, second) => getOptionKey(first) === getOptionKey(second);

function getActionLabel(decision) {
  if (decision.action === "merge") return `Merge into ${decision.into}`;
  if (decision.action === "downweight") return "Down-weight";
  if (decision.action !== "keep") return capitalize(decision.action);
  if (decision.version) return `Go back to ${decision.version}`;
  if (decision.edits) return "Edit";
  return isChange(decision) ? "Adjust" : "Keep";
}

const review = {
  candidate: null, // an index; null is the plan as it was saved
  overrides: new Map(), // by skill; they persist when the candidate changes
  editOrder: new Set(), // the names of edited skills, oldest edit first
  proposed: new Map(),
  current: new Map(),
  mergesByTarget: new Map(),

  get view() {
    return data.views[(this.candidate ?? -1) + 1];
  },
  get selectedIndex() {
    return this.candidate ?? (data.matches_candidate ? plan.selected : null);
  },
  // The candidate whose predictions apply to the current decisions, if there is one.
  get matchingCandidate() {
    return this.overrideCount ? undefined : plan.candidates[this.selectedIndex];
  },
  get decisions() {
    return [...this.current.values()];
  },
  get overrideCount() {
    return this.decisions.filter((decision) => this.isOverride(decision)).length;
  },
  get summary() {
    if (!this.overrideCount) return this.view.summary;
    const changesByAction = Map.groupBy(this.decisions.filter(isChange), ({ action }) => action);
    const counts = [...changesByAction].map(
      ([action, changes]) => `${SUMMARY_LABELS[action] ?? action} ${formatNumber(changes.length)}`,
    );
    const actions = capitalize(counts.join(", ") || "change nothing");
    const overrides = formatCount(this.overrideCount, "decision");
    return `${actions}; with ${overrides} overruled, success is not predicted.`;
  },

  isOverride(decision) {
    return decision !== this.proposed.get(decision.skill);
  },

  // Return why `apply` would refuse `decision` together with the other decisions, or "".
  getViolation(decision) {
    return findViolation(decision, this.current, this.mergesByTarget);
  },

  // Return the decisions that a reviewer may choose for `skill`, with the proposal first.
  getOptions(skill) {
    const proposal = this.proposed.get(skill);
    if (isAddition(proposal)) return [proposal, { skill, action: "skip" }];
    const weight = Math.min(skillDetails.get(skill)?.weight ?? 1, DEFAULT_REDUCED_WEIGHT);
    const alternatives = [
      { skill, action: "keep" },
      { skill, action: "downweight", weight },
      { skill, action: "remove" },
      ...(mergeTargets.get(skill) ?? []).map((into) => ({ skill, action: "merge", into })),
    ];
    return [proposal, ...alternatives.filter((option) => !isSameOption(option, proposal))];
  },

  setDecision(decision) {
    const { skill, action, into, weight } = decision; // an override has no evidence grade
    if (this.isOverride(decision)) this.overrides.set(skill, { skill, action, into, weight });
    else this.overrides.delete(skill);
    this.editOrder.delete(skill);
    this.editOrder.add(skill);
    this.resolveDecisions();
  },

  // Recompute `current` from the candidate and the overrides.
  resolveDecisions() {
    const proposals = this.view.decision_indexes.map((index) => data.proposals[index]);
    this.proposed = new Map(proposals.map((proposal) => [proposal.skill, proposal]));
    this.current = new Map(this.proposed);
    for (const [skill, override] of this.overrides) {
      const proposal = this.proposed.get(skill);
      if (!proposal) continue;
      if (isSameOption(override, proposal) && override.weight === proposal.weight) continue;
      const label = getActionLabel(proposal).replace(/^./, (initial) => initial.toLowerCase());
      const reason = `Overruled in review. The proposal (${label}) said: ${proposal.reason ?? "nothing."}`;
      this.current.set(skill, { ...override, reason });
    }
    const merges = this.decisions.filter(({ into }) => into);
    this.mergesByTarget = Map.groupBy(merges, ({ into }) => into);
    // Keeping one skill can invalidate other decisions. Proposals yield first, then older edits.
    const unedited = [...this.current.keys()].filter((skill) => !this.editOrder.has(skill));
    const edited = [...this.editOrder].filter((skill) => this.current.has(skill));
    const keepIfInvalid = (skill) => this.keepIfInvalid(skill);
    let hasChanged = true;
    while (hasChanged)
      hasChanged = unedited.filter(keepIfInvalid).length > 0 || edited.some(keepIfInvalid);
  },

  // Replace the skill's decision with "keep" if `apply` would refuse it; return whether it did.
  keepIfInvalid(skill) {
    const decision = this.current.get(skill);
    const violation = isChange(decision) && this.getViolation(decision);
    if (violation)
      this.current.set(skill, {
        skill,
        action: "keep",
        reason: `Kept in review, as ${violation}.`,
      });
    return Boolean(violation);
  },

  getState() {
    return {
      candidate: this.candidate,
      overrides: [...this.overrides],
      editOrder: [...this.editOrder],
    };
  },

  setState({ candidate = null, overrides = [], editOrder = [] }) {
    this.candidate = candidate;
    this.overrides = new Map(overrides);
    this.editOrder = new Set(editOrder);
    this.resolveDecisions();
  },

  buildPlan() {
    return {
      ...plan,
      summary: this.summary,
      notes: this.view.notes,
      selected: this.candidate ?? plan.selected,
      decisions: this.decisions.filter(({ action }) => action !== "skip"),
    };
  },
};
