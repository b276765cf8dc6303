// The expanded row of a skill in the decision table, and links to it.

const MAX_TASK_TYPES = 5;

function createSkillDetails(decision) {
  const { skill, evidence } = decision;
  const score = scores.get(skill);
  const usage = Object.entries(score?.use ?? {})
    .sort(([, first], [, second]) => second - first)
    .slice(0, MAX_TASK_TYPES)
    .map(([taskType, fraction]) => `${formatPercent(fraction)} of ${formatTaskType(taskType)}`);
  const dependents = requirementsByProvider.get(skill)?.map(({ dependent }) => dependent);
  const nearest = score?.nearest && [
    createSkillLink(score.nearest),
    ` (similarity ${score.redundancy.toFixed(2)})`,
  ];
  const fields = [
    ["Description", skillDetails.get(skill)?.description],
    ["Evidence", evidence && `${evidence}: ${data.grades[evidence]}`],
    ["Substitute", decision.substitute?.skill],
    ["Blockers", decision.blockers?.map(formatBlocker).join("; ")],
    ["Effect on cost", Object.entries(score?.costs ?? {}).map(formatCostEffect).join("; ")],
    ["Called in", usage.join(", ")],
    ["Reads most like", nearest],
    ["Needed by", [...new Set(dependents)].join(", ")],
    ["Listing", score && formatCount(score.tokens, "token")],
    ["Before apply", decision.needs_verification && "it must pass skillwinnow verify"],
    ...(decision.edits ?? []).map((edit) => [
      edit.file,
      createDiff([
        ["del", edit.old],
        ["ins", edit.new],
      ]),
    ]),
  ];
  const definitions = fields
    .filter(([, value]) => value)
    .map(([term, value]) => createDefinition(term, value));
  const effects = Object.entries(score?.by_type ?? {});
  effects.sort(([, first], [, second]) => second.runs - first.runs);
  return [
    html("dl", null, definitions),
    effects.length > 0 && createTaskTypePlot("Effect by task type", effects),
  ];
}

function formatBlocker({ code, context }) {
  const name = code.replaceAll("_", " ");
  return context === undefined ? name : `${name} in ${formatTaskType(context)}`;
}

function formatCostEffect([measure, { value, low, high }]) {
  return `${measure}: ${value} per run (90% interval ${low} to ${high})`;
}

function createDiff(segments) {
  const createSegment = ([kind, text]) => {
    if (kind === "same") return text;
    return html(kind === "gap" ? "i" : kind, null, text);
  };
  return html("pre", { tabindex: 0 }, segments.filter(([, text]) => text).map(createSegment));
}

// Create a button that scrolls to the skill's row and expands it.
function createSkillLink(name) {
  const onclick = () => {
    $("#search").value = name;
    $("#filter").value = "all";
    Object.assign(tableState, { sortColumn: null, sortDirection: 1 });
    tableState.expandedNames.add(name);
    updateTableRows();
    $("#decisions").scrollIntoView();
    $("#decisions .name")?.focus({ preventScroll: true });
  };
  return html("button", { class: "link", onclick }, name);
}
