// Evaluates the rules of `apply`, which report/constraints.py exports as data.

const isRemoval = ({ action }) => action === "remove" || action === "merge";
const isAbsent = (decision) => isRemoval(decision) || decision.action === "skip";

const pinnedWeights = new Map(Object.entries(data.constraints.pinned_weights));
const mergeTargets = new Map(Object.entries(data.constraints.merge_targets));
const requirementsByProvider = Map.groupBy(data.constraints.requirements, (r) => r.provider);
// A reviewer's decisions have no entry: they carry no versions and no edits.
const effectsByProposal = new Map(
  data.constraints.effects.map((effect, index) => [data.proposals[index], effect]),
);

const archivesVersion = (decision, version) =>
  isRemoval(decision) ||
  Boolean(effectsByProposal.get(decision)?.archived_versions.includes(version));

function isRequirementActive(requirement, dependentDecision) {
  if (!dependentDecision) return true;
  const droppedSpecifiers = effectsByProposal.get(dependentDecision)?.dropped_specifiers ?? [];
  if (requirement.kind === "dependency" && droppedSpecifiers.includes(requirement.specifier))
    return false;
  if (dependentDecision.action === "merge") return requirement.outlives_merge;
  return !archivesVersion(dependentDecision, requirement.dependent_version);
}

function isRequirementMet(requirement, providerDecision) {
  if (providerDecision.action === "merge") return requirement.allows_provider_merge;
  return requirement.provider_versions.some((v) => !archivesVersion(providerDecision, v));
}

/**
 * Return why `apply` would refuse `decision` in place of its skill's current one, or "".
 * `decisions` maps names to decisions; `mergesByTarget` groups the merges among them by `into`.
 */
function findViolation(decision, decisions, mergesByTarget) {
  const { skill, into, weight } = decision;
  const getDecision = (name) => (name === skill ? decision : decisions.get(name));
  if (pinnedWeights.has(skill) && (isRemoval(decision) || weight < pinnedWeights.get(skill)))
    return "it is pinned";
  if (into && decisions.has(into) && isAbsent(getDecision(into))) return `${into} does not stay`;
  const merge = mergesByTarget.get(skill)?.find((d) => getDecision(d.skill).into === skill);
  if (merge && isAbsent(decision)) return `${merge.skill} merges into it`;
  const unmet = requirementsByProvider
    .get(skill)
    ?.find(
      (requirement) =>
        isRequirementActive(requirement, getDecision(requirement.dependent)) &&
        !isRequirementMet(requirement, decision),
    );
  if (!unmet) return "";
  return `${unmet.dependent} ${unmet.kind === "directory" ? "is in its directory" : "needs it"}`;
}
