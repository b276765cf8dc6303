// SVG charts. Their colours come from the style sheet.

const CHART_WIDTH = 520;
const CHART_CENTER_X = 276;
const MARKER_RADIUS = 10;
const MARKER_OFFSET_STEP = 3;

// Return about five round numbers that span `values`, at least `minStep` apart.
function computeTicks(values, minStep) {
  const low = Math.min(...values);
  const high = Math.max(...values);
  const roughStep = Math.max((high - low) / 4, minStep);
  const power = 10 ** Math.floor(Math.log10(roughStep));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= roughStep * 0.999);
  const first = Math.floor(low / step);
  const last = Math.max(Math.ceil(high / step), first + 1);
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

const createLinearScale = (ticks, start, end) => (value) =>
  start + ((end - start) * (value - ticks[0])) / (ticks.at(-1) - ticks[0] || 1);

// Each axis is {ticks, format, title}. `renderData` receives the x and y scales.
function createChart(xAxis, yAxis, height, renderData) {
  const x = createLinearScale(xAxis.ticks, 62, 490);
  const y = createLinearScale(yAxis.ticks, height - 44, 38);
  return svg(
    "svg",
    {
      class: "chart",
      viewBox: `0 0 ${CHART_WIDTH} ${height}`,
      role: "group",
      "aria-label": yAxis.title,
    },
    svg("text", { x: 0, y: 14, class: "title" }, yAxis.title),
    yAxis.ticks.map((tick) => [
      svg("line", { x1: 48, x2: 510, y1: y(tick), y2: y(tick), class: tick ? "grid" : "zero" }),
      svg("text", { x: 40, y: y(tick) + 4, "text-anchor": "end" }, yAxis.format(tick)),
    ]),
    xAxis.ticks.map((tick) =>
      svg("text", { x: x(tick), y: height - 22, "text-anchor": "middle" }, xAxis.format(tick)),
    ),
    svg("text", { x: CHART_CENTER_X, y: height - 3, "text-anchor": "middle" }, xAxis.title),
    renderData(x, y),
  );
}

function createParetoChart(onSelect) {
  const { candidates } = plan;
  const hasPredictions = candidates.some(({ gain }) => gain.runs);
  const skillCounts = candidates.map(({ skills }) => skills);
  const tokenCounts = candidates.map(({ tokens }) => tokens);
  const gainBounds = candidates.flatMap(({ gain }) => [gain.low, gain.high]);
  const xAxis = { ticks: computeTicks(skillCounts, 1), format: formatNumber, title: "Skills left" };
  const yAxis = hasPredictions
    ? {
        ticks: computeTicks(gainBounds, 0.01),
        format: (value) => formatPoints(value).replace(/\.0$|^\+(?=0\.0)/g, ""),
        title: "Predicted change in success, in points",
      }
    : {
        ticks: computeTicks(tokenCounts, 1),
        format: formatNumber,
        title: "Tokens in the listing (success cannot be predicted)",
      };
  return createChart(xAxis, yAxis, 300, (x, y) => {
    const centers = [];
    const whiskers = [];
    const markers = [];
    for (const [index, { skills, tokens, gain, summary }] of candidates.entries()) {
      const exactX = x(skills);
      const cy = y(hasPredictions ? gain.value : tokens);
      const cx = findFreeX(exactX, cy, centers);
      centers.push([cx, cy]);
      const errorBar = hasPredictions ? `M${exactX} ${y(gain.low)}V${y(gain.high)}` : "";
      whiskers.push(svg("path", { class: "whisker", d: `${errorBar}M${exactX} ${cy}H${cx}` }));
      markers.push(
        svg(
          "g",
          { class: "dot", "data-candidate": index, onclick: () => onSelect(index) },
          svg("title", null, summary),
          svg("circle", { cx, cy, r: MARKER_RADIUS }),
          svg("text", { x: cx, y: cy + 4, "text-anchor": "middle" }, index),
        ),
      );
    }
    return [whiskers, markers];
  });
}

// Shift a marker towards the chart's centre until it overlaps none of the markers at `centers`.
function findFreeX(exactX, y, centers) {
  const step = exactX > CHART_CENTER_X ? -MARKER_OFFSET_STEP : MARKER_OFFSET_STEP;
  let x = exactX;
  while (centers.some(([cx, cy]) => Math.hypot(cx - x, cy - y) < 2 * MARKER_RADIUS + 1)) x += step;
  return x;
}

// `getBounds` returns the [low, high] of a period's band, which the y axis spans.
function createLineChart({ title, periods, getValue, getBounds, format, minStep }) {
  const getTime = (period) => Date.parse(period.start);
  const start = getTime(periods[0]);
  const end = getTime(periods.at(-1));
  const xAxis = {
    ticks: periods.length > 2 ? [start, (start + end) / 2, end] : [start, end],
    format: (time) => new Date(time).toISOString().slice(0, 10),
  };
  const yAxis = { ticks: computeTicks(periods.flatMap(getBounds), minStep), format, title };
  return createChart(xAxis, yAxis, 230, (x, y) => {
    const getPoints = (getY) => periods.map((period) => [x(getTime(period)), y(getY(period))]);
    const lowerEdge = getPoints((period) => getBounds(period)[0]);
    const upperEdge = getPoints((period) => getBounds(period)[1]);
    const points = getPoints(getValue);
    const markers = periods.map((period, index) => {
      const [cx, cy] = points[index];
      const runs = formatCount(period.runs, "run");
      const tooltip = `From ${period.start}: ${format(getValue(period))}, in ${runs}`;
      return svg("circle", { class: "point", cx, cy, r: 3.5 }, svg("title", null, tooltip));
    });
    return [
      svg("polygon", { class: "band", points: [...upperEdge, ...lowerEdge.toReversed()] }),
      svg("polyline", { class: "line", points }),
      markers,
    ];
  });
}

// Draw an estimate's interval on an axis that spans `domain`, with a line at zero.
function createIntervalPlot(estimate, domain) {
  const scale = createLinearScale(domain, 3, 97);
  const x = (value) => `${scale(value)}%`;
  return svg(
    "svg",
    { class: `interval ${getSignClass(estimate)}`, "aria-hidden": true },
    svg("line", { class: "zero", x1: x(0), x2: x(0), y1: 0, y2: "100%" }),
    svg("line", {
      class: "range",
      x1: x(estimate.low),
      x2: x(estimate.high),
      y1: "50%",
      y2: "50%",
    }),
    svg("circle", { cx: x(estimate.value), cy: "50%", r: 4 }),
  );
}

// Return a [low, high] that contains zero and the intervals of these [label, estimate] rows.
const computeDomain = (rows) =>
  rows.reduce(
    ([low, high], [, estimate]) => [Math.min(low, estimate.low), Math.max(high, estimate.high)],
    [-0.01, 0.01],
  );

// Draw [label, estimate] rows on one scale.
function createForestPlot(title, rows, domain = computeDomain(rows)) {
  const createRow = ([label, estimate]) =>
    html(
      "tr",
      null,
      createCell(label),
      html("td", { class: "plot" }, createIntervalPlot(estimate, domain)),
      createNumberCell(createEffectValue(estimate)),
      html("td", { class: "number muted" }, formatInterval(estimate)),
      createNumberCell(formatNumber(estimate.runs)),
      createCell(createGradeBadge(estimate.grade)),
    );
  const renderRows = (visibleRows) => {
    const headers = [
      [title, ""].map(createHeader),
      ["Points", "90% interval", "Runs"].map(createNumberHeader),
      createHeader("Evidence"),
    ];
    return createTable(headers, visibleRows.map(createRow));
  };
  return html("div", { class: "forest" }, createExpandableList(rows, renderRows));
}

// Draw [task type, estimate] entries.
function createTaskTypePlot(title, entries) {
  const rows = entries.map(([taskType, estimate]) => [formatTaskType(taskType), estimate]);
  return createForestPlot(title, rows);
}
