// Formatting of numbers, estimates and labels.

const formatNumber = new Intl.NumberFormat("en").format;
const formatCount = (value, noun) => `${formatNumber(value)} ${noun}${value === 1 ? "" : "s"}`;
const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
const formatInterval = ({ low, high }) => `${formatPoints(low)} to ${formatPoints(high)}`;
const formatTaskType = (name) => name || "no task type";
const capitalize = (text) => text[0].toUpperCase() + text.slice(1);

function formatPoints(change) {
  const magnitude = Math.abs(100 * change);
  // Round ties to even, as Python does in the decisions' reasons.
  const text = (magnitude % 1 === 0.25 ? magnitude - 0.01 : magnitude).toFixed(1);
  return (change < 0 && text !== "0.0" ? "−" : "+") + text;
}

// Return the CSS class for the sign of an estimate's interval.
function getSignClass({ low, high }) {
  if (low > 0) return "good";
  return high < 0 ? "bad" : "uncertain";
}
