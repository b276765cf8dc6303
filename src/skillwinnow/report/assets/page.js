// The entry point: renders the page, and handles the reviewer's actions.

let hasUnsavedEdits = false;

function saveReview() {
  saveState({ ...review.getState(), hasUnsavedEdits });
}

function showReview(state) {
  review.setState(state);
  saveReview();
  renderSummary();
  updateTableRows();
}

function restoreReview() {
  const state = loadState() ?? review.getState();
  hasUnsavedEdits = state.hasUnsavedEdits ?? hasUnsavedEdits;
  showReview(state);
}

function resetOverrides() {
  showReview({ candidate: review.candidate });
  $("#search").focus();
}

function selectCandidate(index) {
  const isSavedPlan = data.matches_candidate && index === plan.selected;
  hasUnsavedEdits = true;
  showReview({ ...review.getState(), candidate: isSavedPlan ? null : index });
}

function overrideDecision(decision) {
  review.setDecision(decision);
  hasUnsavedEdits = true;
  saveReview();
  renderSummary();
}

function downloadPlan() {
  const text = JSON.stringify(review.buildPlan(), null, 2);
  const file = new Blob([text, "\n"], { type: "application/json" });
  html("a", { href: URL.createObjectURL(file), download: "reviewed-plan.json" }).click();
  hasUnsavedEdits = false;
  saveReview();
}

function toggleTheme() {
  const { dataset } = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const isDark = dataset.theme ? dataset.theme === "dark" : prefersDark;
  dataset.theme = isDark ? "light" : "dark";
}

function renderStaticSections() {
  const libraryName = plan.library.split(/[\\/]/).filter(Boolean).slice(-2).join("/");
  const origin = [libraryName, formatCount(plan.runs, "logged run"), plan.created.slice(0, 10)];
  const gradeLegend = Object.entries(data.grades).map(([grade, description]) =>
    createDefinition(createGradeBadge(grade), description),
  );
  setChildren($("#origin"), origin.filter(Boolean).join(" · "));
  setChildren($("#grades"), gradeLegend);
  setChildren($("#front > div"), createCandidateSection());
  setChildren($("#effects > div"), createEffectSection());
  setChildren($("#overlap > div"), createOverlapSection());
  setChildren($("#conflicts > div"), createConflictSection());
  setChildren($("#timeline > div"), createTimelineSection());
}

$("#search").oninput = updateTableRows;
$("#filter").onchange = updateTableRows;
$("#download").onclick = downloadPlan;
$("#more").onclick = showMoreRows;
$("#reset").onclick = resetOverrides;
$("#theme").onclick = toggleTheme;
onbeforeunload = (event) => {
  if (hasUnsavedEdits && review.overrides.size) event.preventDefault();
};
// A page from the back/forward cache may be older than the saved state.
onpageshow = (event) => {
  if (event.persisted) restoreReview();
};

renderStaticSections();
restoreReview();
