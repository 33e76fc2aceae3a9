// The tables of the report on one of ipukit's plans.

/**
 * The name, size and share of a list of tensors.
 * @template {{tensor: Tensor}} T
 * @param {T[]} items
 * @param {string} colour
 * @param {(item: T) => string} detail
 */
function tensorTable(items, colour, detail) {
  const sizeOf = (/** @type {T} */ item) => item.tensor.bytes;
  const [total, largest] = [sumOf(items, sizeOf), maxOf(items, sizeOf)];
  const sizeBar = (/** @type {T} */ item) =>
    bar([[colour, sizeOf(item), formatExactBytes(sizeOf(item))]], largest);
  return table(largestFirst(items, sizeOf), [
    { title: "Tensor", kind: "name", cell: (item) => named(item.tensor.name, detail(item)) },
    { title: "", kind: "graph", cell: sizeBar },
    { title: "Size", kind: "number", cell: (item) => formatBytes(sizeOf(item)) },
    { title: "Share", kind: "number", cell: (item) => formatPercent(sizeOf(item), total) },
  ]);
}

/**
 * A card that is rebuilt for the chosen step.
 * @param {string} id
 * @param {View} view
 * @param {() => HTMLElement[]} build
 */
function followingCard(id, view, build) {
  const element = el("section.card");
  element.id = id;
  const update = () => element.replaceChildren(...build());
  view.addEventListener("select", update);
  update();
  return element;
}

/**
 * @param {Timeline} timeline
 * @param {View} view
 */
function tensorsCard(timeline, view) {
  return followingCard("tensors", view, () => {
    const step = timeline.steps[view.selected];
    const live = timeline.liveAt(step.position);
    const isPeak = step.liveBytes === timeline.peak.liveBytes;
    const title = isPeak ? "Tensors at the peak" : `Tensors at step ${formatCount(step.position)}`;
    const back = button("Go to the peak", () => view.select(timeline.peak.position));
    const total = `${formatBytes(step.liveBytes)} in ${formatCounted(live.length, "tensor")}`;
    const name = el("bdi", shorten(step.name, 56));
    const lifetime = (/** @type {Stay} */ { tensor, region }) =>
      `${formatTensorType(tensor)}, live at ${formatSteps(region)}`;
    return [
      el("h2", title, tag("exact")),
      el("div.tools", isPeak ? null : back),
      el("p.lead", `${total} during `, name, ` (${timeline.describe(step)}).`),
      tensorTable(live, "ours", lifetime),
    ];
  });
}

/**
 * @param {Timeline} timeline
 * @param {View} view
 */
function weightsCard(timeline, view) {
  return followingCard("weights", view, () => {
    const { index, stage } = timeline.ipus[timeline.steps[view.selected].ipu];
    const weights = stage.weights.map((id) => ({ tensor: timeline.program.tensors[id] }));
    const total = `${formatBytes(stage.weightBytes)} in ${formatCounted(weights.length, "tensor")}`;
    return [
      el("h2", timeline.ipus.length > 1 ? `Weights on IPU ${index}` : "Weights", tag("exact")),
      el("p.lead", `${total}, resident at every step.`),
      tensorTable(weights, "weights", ({ tensor }) => formatTensorType(tensor)),
    ];
  });
}

/**
 * @param {Phases} phases
 * @param {number} scale
 */
function cyclesBar({ compute, exchange, sync }, scale, link = 0) {
  const parts = Object.entries({ compute, exchange, sync, link });
  return bar(
    parts.map(([phase, cycles]) => [phase, cycles, `${phase}: ${formatCounted(cycles, "cycle")}`]),
    scale,
  );
}

function phaseKeys() {
  return [key("compute", "Compute"), key("exchange", "Exchange"), key("sync", "Sync and overhead")];
}

/** @param {Timeline} timeline */
function balanceCard(timeline) {
  const { ipus, slowest, target } = timeline;
  const mean = sumOf(ipus, (ipu) => ipu.cycles) / ipus.length;
  const excess = formatPercent(slowest.cycles - mean, mean);
  const pace =
    ipus.length > 1
      ? `IPU ${slowest.index} sets the pace, at ${excess} above the mean (estimated).`
      : "One IPU runs every step.";
  const idle = target.ipus - ipus.length;
  /** @type {Column<Ipu>[]} */
  const columns = [
    { title: "IPU", kind: "number", cell: (ipu) => String(ipu.index) },
    { title: "Ops", kind: "number", cell: (ipu) => formatCount(ipu.stage.steps.length) },
    figureColumn("Weights", "exact", (ipu) => formatBytes(ipu.stage.weightBytes)),
    figureColumn("Peak", "exact", (ipu) => formatBytes(ipu.stage.peakBytes)),
    figureColumn("Per tile", "estimated", (ipu) => formatBytes(ipu.bytesPerTile)),
    { title: "", kind: "graph", cell: (ipu) => tileBar(timeline, ipu) },
    figureColumn("Time", "estimated", (ipu) => timeline.formatTime(ipu.cycles)),
    {
      title: "",
      kind: "graph",
      cell: (ipu) => cyclesBar(ipu.phases, slowest.cycles, ipu.stage.linkCycles),
    },
  ];
  const memoryKeys = [key("weights", "Weights"), key("ours", "Activations")];
  const linkKey = ipus.length > 1 ? key("link", "IPU-Link") : null;
  return card(
    "balance",
    ["Load on each IPU"],
    el("div.lead", sentence(idle > 0 ? `${pace} Unused: ${formatCounted(idle, "IPU")}.` : pace)),
    table(ipus, columns),
    el("ul.legend", ...memoryKeys, ...phaseKeys(), linkKey),
  );
}

/**
 * The cycles and share of each of a list of ops or groups of ops.
 * @template {Phases} T
 * @param {T[]} items
 * @param {string} title
 * @param {(item: T) => Child} label
 */
function cyclesTable(items, title, label) {
  const [total, most] = [sumOf(items, cyclesOf), maxOf(items, cyclesOf)];
  return table(largestFirst(items, cyclesOf), [
    { title, kind: "name", cell: label },
    { title: "", kind: "graph", cell: (item) => cyclesBar(item, most) },
    { title: "Cycles", kind: "number", cell: (item) => formatCount(cyclesOf(item)) },
    { title: "Share", kind: "number", cell: (item) => formatPercent(cyclesOf(item), total) },
  ]);
}

/** @param {Timeline} timeline */
function opsCard(timeline) {
  const costly = timeline.steps.filter((step) => cyclesOf(step) > 0);
  return card(
    "ops",
    ["Costliest ops", tag("estimated")],
    el("ul.legend", ...phaseKeys()),
    cyclesTable(costly, "Op", (step) => named(step.name, timeline.describe(step))),
  );
}

/** @param {Timeline} timeline */
function opTypesCard(timeline) {
  const groups = [...Map.groupBy(timeline.steps, (step) => step.opType)];
  const totals = groups.map(([opType, steps]) => ({ opType, steps, ...totalPhases(steps) }));
  const costly = totals.filter((group) => cyclesOf(group) > 0);
  return card(
    "op-types",
    ["Cycles by op type", tag("estimated")],
    el("ul.legend", ...phaseKeys()),
    cyclesTable(costly, "Type", (type) =>
      named(type.opType, formatCounted(type.steps.length, "op")),
    ),
  );
}
