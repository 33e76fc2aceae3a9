// Live activation bytes by step, in the input order and ours, with the bound and the capacity.

/** Room above the highest value. */
const HEADROOM = 1.08;
/** A capacity further above the peak than this would flatten the curves, so it starts off the scale. */
const NEAR_CAPACITY = 2;

class LiveChart extends Chart {
  /**
   * @param {Timeline} timeline
   * @param {View} view
   */
  constructor(timeline, view) {
    super(view, {
      x: "step",
      y: "per IPU",
      description: "Live activation bytes at each step, in the input order and in ours",
    });
    this.timeline = timeline;
    this.sections = timeline.sections;
    this.ours = timeline.steps.map((step) => step.liveBytes);
    this.theirs = timeline.program.inputOrderLiveBytes;
    this.highest = Math.max(timeline.peak.liveBytes, maxOf(this.theirs, Number), 1);
    const capacities = timeline.ipus.map((ipu) => ipu.capacity ?? 0);
    this.largestCapacity = maxOf(capacities, Number);
    this.nearCapacity = maxOf(capacities, (c) => (c <= NEAR_CAPACITY * this.highest ? c : 0));
    this.scaleToCapacity(false);
  }

  /** @param {boolean} isOn */
  scaleToCapacity(isOn) {
    const capacity = isOn ? this.largestCapacity : this.nearCapacity;
    this.y = new Extent(HEADROOM * Math.max(this.highest, capacity), 1);
  }

  drawContents() {
    this.series(this.theirs, { stroke: "theirs", fill: "theirs-wash", width: 1 });
    this.series(this.ours, { stroke: "ours", fill: "ours-wash" });
    const bound = this.toTop(this.timeline.program.peakLowerBound);
    this.line(MARGIN.left, bound, MARGIN.left + this.width, bound, "bound", [6, 4], 1.5);
    for (const { capacity, start, end } of this.timeline.ipus) {
      if (capacity !== null) this.capacity(capacity, start, end);
    }
  }

  /**
   * @param {number} x
   * @returns {Hit}
   */
  hit(x) {
    const position = this.highestNear(this.ours, x);
    const step = this.timeline.steps[position];
    /** @type {Fact[]} */
    const facts = [["Our order", formatExactBytes(step.liveBytes), "exact"]];
    if (position < this.theirs.length) {
      facts.push(["Input order", formatExactBytes(this.theirs[position]), "exact"]);
    }
    facts.push(["Cycles", formatCount(cyclesOf(step)), "estimated"]);
    return {
      tip: { title: step.name, subtitle: this.timeline.describe(step), facts },
      region: { left: position, right: position + 1, low: 0, high: this.y.high },
      position,
    };
  }

  legend() {
    const { program, peak } = this.timeline;
    const hasLimit = program.usableBytesPerTile !== null;
    return el(
      "ul.legend",
      key("theirs", `Input order, peak ${formatBytes(program.inputOrderPeakBytes)}`, tag("exact")),
      key("ours", `Our order, peak ${formatBytes(peak.liveBytes)}`, tag("exact")),
      key("bound.dashed", `Lower bound ${formatBytes(program.peakLowerBound)}`, tag("proven")),
      hasLimit ? key("over.solid", "Capacity left by the weights", tag("estimated")) : null,
    );
  }

  /** A switch for the scale, if some capacity is off it. */
  capacitySwitch() {
    if (this.largestCapacity === this.nearCapacity) return null;
    const toggle = button("Scale to capacity", () => {
      const isOn = toggle.ariaPressed !== "true";
      toggle.ariaPressed = String(isOn);
      this.scaleToCapacity(isOn);
      this.redraw();
    });
    toggle.ariaPressed = "false";
    return toggle;
  }
}
