// The sections of the report on one of ipukit's plans.

/**
 * @param {PageData} data
 * @param {Program} program
 */
function planPage({ findings, overview }, program) {
  const timeline = new Timeline(program, overview.target);
  // When the model does not fit, the step to look at first is on the IPU that overflows most.
  const { start, end } = timeline.fullest;
  const worst = largestFirst(timeline.steps.slice(start, end), (step) => step.liveBytes)[0];
  const view = new View(timeline.steps.length, (overview.fits ? timeline.peak : worst).position);
  return [
    pageHeader(findings, program.dims),
    verdictCard(findings, program.verdict, tileMeter(timeline)),
    planStats(timeline),
    liveCard(timeline, view, findings),
    mapCard(timeline, view),
    el("div.pair", tensorsCard(timeline, view), weightsCard(timeline, view)),
    balanceCard(timeline),
    el("div.pair", opsCard(timeline), opTypesCard(timeline)),
    pageFooter(findings, ["exact", "proven", "estimated"]),
  ];
}

/**
 * What fills a tile of one IPU, against its limit.
 * @param {Timeline} timeline
 * @param {Ipu} ipu
 */
function tileBar({ program, target, fullest }, { stage, bytesPerTile }) {
  const usable = program.usableBytesPerTile ?? fullest.bytesPerTile;
  const tile = target.bytes_per_tile ?? usable;
  const scale = Math.max(tile, fullest.bytesPerTile, 1);
  /** @type {[string, number, string][]} */
  const parts = [
    ["weights", stage.weightBytesPerTile, "Weights"],
    ["ours", stage.arenaBytesPerTile, "Activations"],
    ["free", usable - bytesPerTile, "Free"],
    ["reserve", tile - Math.max(usable, bytesPerTile), "Reserve"],
  ];
  const filled = bar(
    parts.map(([colour, bytes, label]) => [colour, bytes, `${label}: ${formatBytes(bytes)}`]),
    scale,
  );
  if (program.usableBytesPerTile === null) return filled;
  return withLimit(filled, usable / scale, bytesPerTile / scale);
}

/** @param {Timeline} timeline */
function tileMeter(timeline) {
  const { fullest, program, target, ipus } = timeline;
  const [usable, tile] = [program.usableBytesPerTile, target.bytes_per_tile];
  const legend = el(
    "ul.legend",
    key("weights", `Weights ${formatBytes(fullest.stage.weightBytesPerTile)}`),
    key("ours", `Activations ${formatBytes(fullest.stage.arenaBytesPerTile)}`),
  );
  const heading = el("h3", ipus.length > 1 ? `One tile of IPU ${fullest.index}` : "One tile");
  if (usable !== null && tile !== null) {
    heading.append(`: ${formatPercent(fullest.bytesPerTile, usable)} of the limit`);
    legend.append(key("over.upright", `Limit ${formatBytes(usable)}`));
    if (fullest.bytesPerTile < tile && usable < tile) {
      legend.append(key("reserve", `Reserve ${formatBytes(tile - usable)}`));
    }
  }
  heading.append(tag("estimated"));
  return el("div.gauge", heading, tileBar(timeline, fullest), legend);
}

/** @param {Timeline} timeline */
function planStats(timeline) {
  const { program, ipus, slowest, target } = timeline;
  const [peak, theirs] = [timeline.peak.liveBytes, program.inputOrderPeakBytes];
  const bound = program.peakLowerBound;
  const gain =
    peak < theirs
      ? `${formatPercent(theirs - peak, theirs)} below the input order`
      : "scheduling gained nothing";
  const room =
    peak <= bound ? "no order does better" : `at most ${formatPercent(peak - bound, peak)} to gain`;
  const weights = sumOf(ipus, (ipu) => ipu.stage.weightBytes);
  const weightCount = sumOf(ipus, (ipu) => ipu.stage.weights.length);
  const spread = ipus.length > 1 ? ` on ${ipus.length} IPUs` : "";
  const perSecond = target.clock_hz / slowest.cycles;
  const rate = perSecond < 100 ? threeDigits(perSecond) : formatCount(perSecond);
  const pace = slowest.cycles === 0 ? "nothing to compute" : `${rate} batches a second`;
  const proviso = program.verdict === "fits" ? "" : ", if it fitted";
  return el(
    "div.stats",
    stat("Peak activations", formatBytes(peak), "exact", gain),
    stat("Peak's lower bound", formatBytes(bound), "proven", room),
    stat("Weights", formatBytes(weights), "exact", formatCounted(weightCount, "tensor") + spread),
    stat("Time per batch", timeline.formatTime(slowest.cycles), "estimated", pace + proviso),
  );
}

/**
 * @param {Timeline} timeline
 * @param {View} view
 * @param {Findings} findings
 */
function liveCard(timeline, view, findings) {
  const chart = new LiveChart(timeline, view);
  const toPeak = button("Zoom to peak", () => {
    const { position } = timeline.peak;
    view.select(position);
    view.show(position - 15, position + 16);
  });
  return card(
    "live",
    ["Live activations by step"],
    el("div.tools", chart.capacitySwitch(), toPeak, zoomButtons(view)),
    el("div.lead", ...findings.scheduling.map(sentence)),
    chart.element,
    chart.legend(),
    el("p.note", `Hover to name an op, and click to list its live tensors. ${GESTURE_HINT}`),
  );
}

/**
 * @param {Timeline} timeline
 * @param {View} view
 */
function mapCard(timeline, view) {
  const map = new BufferMap(timeline, view);
  const arenas = sumOf(timeline.ipus, (ipu) => ipu.stage.arenaBytesPerTile);
  const gaps = arenas - sumOf(timeline.ipus, (ipu) => ipu.stage.peakBytesPerTile);
  const tightness =
    gaps <= 0
      ? "No placement of this order is tighter (proven)."
      : `A tighter placement could save at most ${formatPercent(gaps, arenas)} (proven).`;
  const what = "Each box is a tensor, at its offset within every tile (estimated).";
  return card(
    "map",
    ["Buffers by address and step"],
    el("div.tools", zoomButtons(view)),
    el("div.lead", sentence(what), sentence(tightness)),
    map.element,
    map.legend(),
    el("p.note", "Colours give the op that made each tensor. Drag a box to zoom both axes."),
  );
}
