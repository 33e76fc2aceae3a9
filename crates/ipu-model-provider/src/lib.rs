//! Software IPU devices: cpu, ipu-model, sim, offline and a simulated pod.
