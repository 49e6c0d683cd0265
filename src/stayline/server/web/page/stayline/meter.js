export class Meter {
  #samples = new Float32Array(1024);

  constructor(context) {
    this.node = new AnalyserNode(context, { fftSize: this.#samples.length });
  }

  /** 0 at -60 dBFS and below, and 1 at full scale. */
  get level() {
    if (this.node.context.state !== "running") return 0;
    this.node.getFloatTimeDomainData(this.#samples);
    const power = this.#samples.reduce((sum, sample) => sum + sample ** 2, 0) / this.#samples.length;
    return Math.max(0, Math.min(1, 1 + Math.log10(power) / 6));
  }
}
