// The decision table. It renders one page of rows, so its cost is independent of the plan's size.

const INITIAL_ROW_COUNT = 25;
const ROW_COUNT_INCREMENT = 100;
const MIN_WEIGHT = 0.1;

const skillsToTest = new Set(plan.to_test);
const FILTERS = {
  all: () => true,
  changed: isChange,
  flagged: (decision) => !isChange(decision) && decision.finding,
  uncertain: ({ skill }) => skillsToTest.has(skill),
  overruled: (decision) => review.isOverride(decision),
};
const SORT_KEYS = {
  Skill: ({ skill }) => skill,
  Decision: getActionLabel,
  Evidence: ({ evidence }) => Object.keys(data.grades).indexOf(evidence),
  Effect: ({ skill }) => scores.get(skill)?.utility?.value,
  Calls: ({ skill }) => scores.get(skill)?.calls,
  Reason: ({ reason }) => reason,
};
const collator = new Intl.Collator(undefined, { numeric: true });
const tableState = {
  names: [],
  visibleCount: INITIAL_ROW_COUNT,
  sortColumn: null,
  sortDirection: 1,
  expandedNames: new Set(),
};

const normalizeText = (text) => text.normalize("NFKC").toLowerCase();

function matchesSearch(decision, words) {
  const { skill, evidence, finding, reason } = decision;
  const description = skillDetails.get(skill)?.description;
  const fields = [skill, getActionLabel(decision), evidence, finding, reason, description];
  const text = normalizeText(fields.join(" "));
  return words.every((word) => text.includes(word));
}

// Missing values sort last in both directions.
function compareSortKeys(first, second) {
  if (first == null || second == null) return (first == null) - (second == null);
  const order = typeof first === "string" ? collator.compare(first, second) : first - second;
  return order * tableState.sortDirection;
}

// Filter and sort the rows. An override does not call this, so that no row moves.
function updateTableRows() {
  const query = $("#search").value;
  const words = normalizeText(query).split(/\s+/).filter(Boolean);
  const notableNames = review.view.notable_indexes.map((index) => data.proposals[index].skill);
  const exactMatchFirst = ({ skill }) => Number(skill !== query);
  const getSortKey = SORT_KEYS[tableState.sortColumn] ?? exactMatchFirst;
  tableState.names = [...new Set([...notableNames, ...review.current.keys()])]
    .map((name) => review.current.get(name))
    .filter(FILTERS[$("#filter").value])
    .filter((decision) => matchesSearch(decision, words))
    .map((decision) => ({ name: decision.skill, key: getSortKey(decision) }))
    .sort((first, second) => compareSortKeys(first.key, second.key))
    .map(({ name }) => name);
  tableState.visibleCount = INITIAL_ROW_COUNT;
  renderTable();
}

function showMoreRows() {
  const firstNewIndex = tableState.visibleCount;
  tableState.visibleCount += ROW_COUNT_INCREMENT;
  renderTable();
  document.querySelectorAll("#decisions .name")[firstNewIndex].focus({ preventScroll: true });
}

function createSortableHeader(title) {
  const isSorted = tableState.sortColumn === title;
  const order = tableState.sortDirection > 0 ? "ascending" : "descending";
  const onclick = () => {
    tableState.sortColumn = title;
    tableState.sortDirection = isSorted ? -tableState.sortDirection : 1;
    updateTableRows();
  };
  return html(
    "th",
    { scope: "col", class: title.toLowerCase(), "aria-sort": isSorted && order },
    html("button", { "data-key": title, onclick }, title),
  );
}

const createVisibleRows = () =>
  tableState.names.slice(0, tableState.visibleCount).map(createDecisionRows);

function renderTable() {
  const focusedKey = document.activeElement.dataset?.key;
  const matchCount = tableState.names.length;
  const hiddenCount = matchCount - tableState.visibleCount;
  const headers = Object.keys(SORT_KEYS).map(createSortableHeader);
  setChildren($("#decisions thead"), html("tr", null, headers));
  setChildren($("#decisions tbody"), createVisibleRows());
  setChildren(
    $("#shown"),
    `${formatNumber(matchCount)} of ${formatCount(review.current.size, "skill")}`,
  );
  setChildren($("#more"), `Show more (${formatNumber(hiddenCount)} left)`);
  $("#more").hidden = hiddenCount <= 0;
  if (focusedKey)
    $(`#decisions [data-key="${CSS.escape(focusedKey)}"]`)?.focus({ preventScroll: true });
}

// Render the table around a focused input, which would lose its caret if it were replaced.
function renderTableAroundInput(input, name) {
  const row = input.closest("tr");
  const rows = createVisibleRows();
  const [newRow] = rows[tableState.names.indexOf(name)];
  if (!newRow.querySelector("input")) return renderTable();
  for (const other of [...row.parentNode.children]) if (other !== row) other.remove();
  const allRows = rows.flat();
  const rowIndex = allRows.indexOf(newRow);
  row.before(...allRows.slice(0, rowIndex));
  row.after(...allRows.slice(rowIndex + 1));
  row.className = newRow.className;
  row.querySelector("select").replaceWith(newRow.querySelector("select"));
  for (const [index, newCell] of [...newRow.cells].entries())
    if (!row.cells[index].contains(input)) row.cells[index].replaceWith(newCell);
}

// Return the skill's row, and its details row if it is expanded.
function createDecisionRows(name) {
  const decision = review.current.get(name);
  const score = scores.get(name);
  const isExpanded = tableState.expandedNames.has(name);
  const onclick = () => {
    if (isExpanded) tableState.expandedNames.delete(name);
    else tableState.expandedNames.add(name);
    renderTable();
  };
  const nameButton = html(
    "button",
    { class: "name", "data-key": `name ${name}`, "aria-expanded": String(isExpanded), onclick },
    name,
  );
  const effect = score?.utility
    ? [createEffectValue(score.utility), html("small", null, formatInterval(score.utility))]
    : "–";
  const controls = [
    createDecisionSelect(decision),
    decision.action === "downweight" && createWeightInput(decision),
  ];
  const row = html(
    "tr",
    { class: review.isOverride(decision) && "overruled" },
    createCell(nameButton),
    createCell(html("div", { class: "control" }, controls)),
    createCell(createGradeBadge(decision.evidence)),
    createNumberCell(effect),
    createNumberCell(score && formatNumber(score.calls)),
    createCell(decision.finding && html("b", null, `${decision.finding}: `), decision.reason),
  );
  if (!isExpanded) return [row];
  const detailsCell = html("td", { colspan: 6 }, createSkillDetails(decision));
  return [row, html("tr", { class: "skill-details" }, detailsCell)];
}

const getControlAttributes = (label, skill) => ({
  "aria-label": `${label} for ${skill}`,
  "data-key": `${label} ${skill}`,
});

function createDecisionSelect(decision) {
  const options = review.getOptions(decision.skill);
  if (!options.some((option) => isSameOption(option, decision))) options.push(decision);
  const createOption = (option) => {
    const selected = isSameOption(option, decision);
    const violation = !selected && review.getViolation(option);
    let note = "";
    if (violation) note = ` (no: ${violation})`;
    else if (!selected && !review.isOverride(option)) note = " (proposed)";
    return html("option", { selected, disabled: Boolean(violation) }, getActionLabel(option), note);
  };
  const onchange = ({ target }) => {
    overrideDecision(options[target.selectedIndex]);
    renderTable();
  };
  const attributes = getControlAttributes("Decision", decision.skill);
  return html(
    "select",
    { ...attributes, class: decision.action, title: getActionLabel(decision), onchange },
    options.map(createOption),
  );
}

function createWeightInput(decision) {
  const { skill } = decision;
  const proposal = review.proposed.get(skill);
  const minWeight = pinnedWeights.get(skill) ?? MIN_WEIGHT;
  // Each keystroke updates the plan, so that a download or a reload cannot miss the last one.
  const updateWeight = ({ target }) => {
    const typed = Number.isNaN(target.valueAsNumber)
      ? Number(target.defaultValue)
      : target.valueAsNumber;
    const weight = Math.min(1, Math.max(minWeight, Math.round(100 * typed) / 100));
    const isProposed = proposal.action === "downweight" && weight === proposal.weight;
    overrideDecision(isProposed ? proposal : { ...decision, weight });
    renderTableAroundInput(target, skill);
  };
  const showEffectiveWeight = ({ target }) => {
    target.value = target.defaultValue = review.current.get(skill).weight ?? "";
  };
  return html("input", {
    ...getControlAttributes("Weight", skill),
    type: "number",
    min: minWeight,
    max: 1,
    step: 0.05,
    value: decision.weight,
    oninput: updateWeight,
    onchange: showEffectiveWeight,
    onblur: showEffectiveWeight,
  });
}
