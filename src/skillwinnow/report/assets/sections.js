// The sections that are the same for every candidate, and are rendered once.

const MAX_SUMMARY_NAMES = 4;
const Z_SCORE_90 = 1.645;

const hasEffects = [...scores.values()].some((score) => score.utility);

function createCandidateSection() {
  if (!plan.candidates.length) return createPlaceholder("This plan has no candidates.");
  if (plan.candidates.length === 1)
    return createPlaceholder("The evidence allows no other library than today's.");
  const headers = [
    "Candidate",
    "Success",
    "Changes",
    "Skills",
    html("abbr", { title: "How similar the remaining skills are; lower is better" }, "Overlap"),
    html(
      "abbr",
      { title: "The fraction of runs that would still fail from conflicts" },
      "Conflict",
    ),
  ].map(createHeader);
  const rows = plan.candidates.map(createCandidateRow);
  if (!data.matches_candidate) {
    const cell = html("td", { colspan: 6 }, createCandidateRadio("The plan as it was edited"));
    rows.unshift(
      html("tr", { "data-candidate": "null", onclick: () => selectCandidate(null) }, cell),
    );
  }
  return [createParetoChart(selectCandidate), createTable(headers, rows)];
}

const createCandidateRadio = (...label) =>
  html("label", null, html("input", { type: "radio", name: "candidate" }), label);

function createCandidateRow({ gain, decisions, skills, redundancy, conflict }, index) {
  const unpredictedGain = decisions.length ? "?" : "0";
  return html(
    "tr",
    { "data-candidate": index, onclick: () => selectCandidate(index) },
    createCell(createCandidateRadio(index, index === 0 && html("small", null, "recommended"))),
    createNumberCell(gain.runs ? formatPoints(gain.value) : unpredictedGain),
    createNumberCell(formatNumber(decisions.length)),
    createNumberCell(formatNumber(skills)),
    createNumberCell(redundancy.toFixed(2)),
    createNumberCell(hasEffects ? `${(100 * conflict).toFixed(1)}%` : "?"),
  );
}

function createEffectSection() {
  // Duplicates share one estimate, which is shown once.
  const getEffect = (name) => scores.get(name)?.utility?.value;
  const pooled = new Map(data.merges.filter(([name, into]) => getEffect(name) === getEffect(into)));
  const duplicatesByTarget = Map.groupBy(pooled.keys(), (name) => pooled.get(name));
  const createLabel = (name) => {
    const duplicates = duplicatesByTarget.get(name);
    const note = duplicates && ` and ${formatCount(duplicates.length, "duplicate")}`;
    return [createSkillLink(name), note && html("span", { class: "muted" }, note)];
  };
  const rows = [...scores]
    .filter(([name, score]) => score.utility && !pooled.has(name))
    .map(([name, score]) => [createLabel(name), score.utility]);
  if (!rows.length)
    return createPlaceholder(
      "No effect could be estimated. That takes runs with outcomes, with and without a skill.",
    );
  const domain = computeDomain(rows);
  const negative = rows.filter(([, effect]) => effect.value < 0);
  const positive = rows.filter(([, effect]) => effect.value >= 0);
  negative.sort(([, first], [, second]) => first.high - second.high);
  positive.sort(([, first], [, second]) => second.low - first.low);
  return [
    negative.length > 0 && createForestPlot("Below zero, surest first", negative, domain),
    positive.length > 0 && createForestPlot("Above zero, surest first", positive, domain),
  ];
}

function createOverlapSection() {
  if (!data.overlap_groups.length) return createPlaceholder("No two skills read alike.");
  return createExpandableList(data.overlap_groups, (groups) => groups.map(createOverlapGroup));
}

function createOverlapGroup({ representative, members }) {
  const createMember = ({ skill, pair, diff }) => [
    html(
      "p",
      null,
      html("del", null, createSkillLink(representative)),
      " and ",
      html("ins", null, createSkillLink(skill)),
      `: ${pair.reason}.`,
    ),
    diff.length > 0 && createDiff(diff),
  ];
  const names = members.slice(0, MAX_SUMMARY_NAMES).map(({ skill }) => skill);
  const omittedCount = members.length - names.length;
  const label = names.join(", ") + (omittedCount ? ` and ${omittedCount} more` : "");
  const badge = members.some(({ pair }) => pair.survivors.length)
    ? html("span", { class: "grade content" }, "duplicates")
    : html("span", { class: "grade none" }, "look-alikes");
  // The diffs are rendered when the group is first opened.
  const body = html("div");
  const ontoggle = () => body.firstChild ?? setChildren(body, members.map(createMember));
  return html(
    "details",
    { ontoggle },
    html(
      "summary",
      null,
      badge,
      html("b", null, representative),
      html("span", { class: "muted" }, label),
    ),
    body,
  );
}

function createConflictSection() {
  if (!plan.conflicts.length) return createPlaceholder(describeAbsentConflicts());
  const rows = plan.conflicts.map(({ skills: [weaker, other], task_types: taskTypes, effect }) => {
    const context = html("small", null, `in ${taskTypes.map(formatTaskType).join(", ")}`);
    return [[createSkillLink(weaker), " with ", createSkillLink(other), context], effect];
  });
  return createForestPlot("Pair", rows);
}

function describeAbsentConflicts() {
  if (!plan.runs) return "Conflicts could not be checked: no runs were read.";
  if (!hasEffects) return "Conflicts could not be checked: too few runs have an outcome.";
  return "The logs show no conflict.";
}

// Return the 90% Wald interval of a period's success rate, clipped to [0, 1].
function computeSuccessInterval({ success, runs }) {
  const margin = Z_SCORE_90 * Math.sqrt((success * (1 - success)) / runs);
  return [Math.max(0, success - margin), Math.min(1, success + margin)];
}

function createTimelineSection() {
  if (plan.timeline.length < 2)
    return createPlaceholder("This takes logs with timestamps from more than one day.");
  const sizeChart = createLineChart({
    title: "Skills",
    periods: plan.timeline,
    getValue: ({ skills }) => skills,
    getBounds: ({ skills }) => [0, skills],
    format: formatNumber,
    minStep: 1,
  });
  const labeledPeriods = plan.timeline.filter(({ success }) => success != null);
  if (!labeledPeriods.length) return [sizeChart, createPlaceholder("No run has an outcome.")];
  const successChart = createLineChart({
    title: "Success",
    periods: labeledPeriods,
    getValue: ({ success }) => success,
    getBounds: computeSuccessInterval,
    format: formatPercent,
    minStep: 0.05,
  });
  return [sizeChart, successChart];
}
