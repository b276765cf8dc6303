// The parts that depend on the selected candidate and the overrides, except the decision table.

function renderSummary() {
  const { overrideCount, matchingCandidate } = review;
  const changes = review.decisions.filter(isChange);
  setChildren($("h1"), review.summary);
  setChildren(
    $("#figures"),
    createSuccessTile(matchingCandidate, changes),
    createSizeTiles(),
    createChangesTile(changes),
  );
  setChildren(
    $("#notes"),
    review.view.notes.map((note) => html("li", null, note)),
  );
  setChildren($("#reset"), `Undo ${formatCount(overrideCount, "overrule")}`);
  $("#reset").hidden = !overrideCount || !review.editOrder.size;
  setChildren($("#types > div"), createTaskTypeSection(matchingCandidate, changes));
  for (const node of document.querySelectorAll("[data-candidate]")) {
    const isSelected = node.dataset.candidate === String(review.selectedIndex);
    node.classList.toggle("selected", isSelected);
    for (const radio of node.querySelectorAll("input")) radio.checked = isSelected;
  }
}

function createTile(title, value, detail, className) {
  const content = [html("b", { class: className }, value), html("small", null, detail)];
  return html("div", null, createDefinition(title, content));
}

function describeAbsentPrediction(candidate, changes) {
  if (!changes.length) return "nothing changes";
  return candidate ? "the logs cannot predict it" : "the plan was edited";
}

function createSuccessTile(candidate, changes) {
  const title = "Predicted success";
  if (!candidate?.gain.runs) {
    const value = changes.length ? "Unknown" : "The same";
    return createTile(title, value, describeAbsentPrediction(candidate, changes));
  }
  const { gain } = candidate;
  const interval = `90% interval ${formatInterval(gain)}`;
  return createTile(title, `${formatPoints(gain.value)} points`, interval, getSignClass(gain));
}

function createSizeTiles() {
  const before = review.decisions.filter(
    (decision) => !isAddition(decision) && decision.action !== "skip",
  );
  const after = review.decisions.filter((decision) => !isAbsent(decision));
  const formatChange = (measure) =>
    `${formatNumber(measure(before))} → ${formatNumber(measure(after))}`;
  const countSkills = (decisions) => decisions.length;
  const countTokens = (decisions) =>
    decisions.reduce((sum, { skill }) => sum + (scores.get(skill)?.tokens ?? 0), 0);
  return [
    createTile("Skills", formatChange(countSkills), "removed skills can be restored"),
    scores.size > 0 &&
      createTile(
        "Tokens in the listing",
        formatChange(countTokens),
        "before merged triggers are added",
      ),
  ];
}

function createChangesTile(changes) {
  const changesByGrade = Map.groupBy(changes, ({ evidence }) => evidence ?? "by hand");
  const counts = [...changesByGrade].map(
    ([grade, group]) => `${formatNumber(group.length)} ${grade}`,
  );
  const detail = counts.length > 0 && `evidence: ${counts.join(", ")}`;
  return createTile("Changes", formatNumber(changes.length), detail);
}

function createTaskTypeSection(candidate, changes) {
  const gains = Object.entries(candidate?.gain_by_type ?? {});
  if (!gains.length)
    return createPlaceholder(`No prediction: ${describeAbsentPrediction(candidate, changes)}.`);
  const affected = gains.filter(([, gain]) => gain.low || gain.high);
  if (!affected.length) return createPlaceholder("No change is predicted.");
  affected.sort(([, first], [, second]) => first.value - second.value);
  const unaffectedCount = gains.length - affected.length;
  return [
    createTaskTypePlot("Task type", affected),
    unaffectedCount > 0 &&
      html(
        "small",
        null,
        `No change is predicted in ${formatCount(unaffectedCount, "other type")}.`,
      ),
  ];
}
