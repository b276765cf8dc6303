// Saves the review in the tab's session storage, so that it survives a reload, Back and Forward.

// All file: URLs may share one storage area, so the key identifies the report's content.
const STORAGE_KEY = `skillwinnow-review-${document.getElementById("data").dataset.digest}`;

// Storage throws in a sandboxed frame, or if the browser blocks site data. The page still works.
function saveState(state) {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(state));
  } catch {}
}

function loadState() {
  try {
    return JSON.parse(sessionStorage.getItem(STORAGE_KEY));
  } catch {
    return null;
  }
}
