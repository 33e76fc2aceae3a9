// A program's stages laid end to end, so that one axis of steps serves all IPUs.

/** @typedef {Step & {ipu: number, position: number}} TimedStep */

/**
 * @typedef {object} Stay A tensor's time in an arena.
 * @property {Tensor} tensor
 * @property {number} ipu
 * @property {Region} region Steps across, and bytes of each tile's arena upwards.
 * @property {TimedStep | null} maker `null` if the tensor is copied in.
 */

/**
 * @typedef {object} Ipu
 * @property {number} index
 * @property {Stage} stage
 * @property {number} start Its first step.
 * @property {number} end
 * @property {number} bytesPerTile
 * @property {number | null} capacity Bytes left for activations, across all tiles. May be negative.
 * @property {Phases} phases
 * @property {number} cycles
 */

/** @param {Phases} phases */
function cyclesOf(phases) {
  return phases.compute + phases.exchange + phases.sync;
}

/**
 * @param {Phases[]} steps
 * @returns {Phases}
 */
function totalPhases(steps) {
  return {
    compute: sumOf(steps, (step) => step.compute),
    exchange: sumOf(steps, (step) => step.exchange),
    sync: sumOf(steps, (step) => step.sync),
  };
}

class Timeline {
  /**
   * @param {Program} program
   * @param {Target} target
   */
  constructor(program, target) {
    this.program = program;
    this.target = target;
    /** @type {TimedStep[]} */
    this.steps = [];
    /** @type {Stay[]} */
    this.stays = [];
    /** @type {Ipu[]} */
    this.ipus = [];
    for (const stage of program.stages) this.addStage(stage);
    this.peak = largestFirst(this.steps, (step) => step.liveBytes)[0];
    this.fullest = largestFirst(this.ipus, (ipu) => ipu.bytesPerTile)[0];
    this.slowest = largestFirst(this.ipus, (ipu) => ipu.cycles)[0];
    this.sections = this.ipus.map((ipu) => ({ ...ipu, label: `IPU ${ipu.index}` }));
  }

  /** @param {Stage} stage */
  addStage(stage) {
    const [index, start] = [this.ipus.length, this.steps.length];
    // A stage that computes nothing still holds its inputs, and needs a step to show them at.
    const idle = { name: "(no ops)", opType: "", liveBytes: stage.peakBytes, ...totalPhases([]) };
    for (const step of stage.steps.length > 0 ? stage.steps : [idle]) {
      this.steps.push({ ...step, ipu: index, position: this.steps.length });
    }
    for (const { tensor, firstStep, endStep, offset, bytesPerTile, received } of stage.placements) {
      const [left, right] = [start + firstStep, start + endStep];
      this.stays.push({
        tensor: this.program.tensors[tensor],
        ipu: index,
        region: { left, right, low: offset, high: offset + bytesPerTile },
        maker: received ? null : this.steps[left],
      });
    }
    const usable = this.program.usableBytesPerTile;
    const tiles = this.target.tiles_per_ipu;
    const phases = totalPhases(stage.steps);
    this.ipus.push({
      index,
      stage,
      start,
      end: this.steps.length,
      bytesPerTile: stage.weightBytesPerTile + stage.arenaBytesPerTile,
      capacity: usable === null ? null : (usable - stage.weightBytesPerTile) * tiles,
      phases,
      cycles: cyclesOf(phases) + stage.linkCycles,
    });
  }

  /** @param {number} position */
  liveAt(position) {
    return this.stays.filter(({ region }) => region.left <= position && position < region.right);
  }

  /** @param {number} cycles */
  formatTime(cycles) {
    return formatDuration(cycles / this.target.clock_hz);
  }

  /** @param {TimedStep} step */
  describe(step) {
    const ipu = this.ipus.length > 1 ? ` on IPU ${step.ipu}` : "";
    return `${shorten(step.opType, 40)}, step ${formatCount(step.position)}${ipu}`;
  }
}

/** @param {Region} region */
function formatSteps({ left, right }) {
  return right - left === 1 ? formatCount(left) : `${formatCount(left)}–${formatCount(right - 1)}`;
}
