import type { Reporter, TestModule } from "vitest/node";

const FILES_SHOWN = 10;

/** Ends a run with the files that took most CPU, or with all of them if TEST_COSTS=all. */
export class CostReporter implements Reporter {
  onTestRunEnd(modules: readonly TestModule[]): void {
    const all = process.env.TEST_COSTS === "all";
    if (modules.length < 2 && !all) return;
    const costs = modules.map(costOf).sort((a, b) => b.cpu - a.cpu);
    const sum = (key: "cpu" | "wall") => costs.reduce((total, cost) => total + cost[key], 0);
    const { user, system } = process.cpuUsage();
    const rows = [
      ...(all ? costs : costs.slice(0, FILES_SHOWN)),
      { name: `all ${costs.length} files`, cpu: sum("cpu"), wall: sum("wall") },
      { name: "vitest itself", cpu: (user + system) / 1e6, wall: process.uptime() },
    ];
    const seconds = (value: number) => value.toFixed(1).padStart(8);
    const lines = rows.map(({ name, cpu, wall }) => `${seconds(cpu)}${seconds(wall)}  ${name}`);
    console.log(["   CPU s  Wall s", ...lines, ""].join("\n"));
  }
}

function costOf(module: TestModule) {
  const { prepareDuration, setupDuration, collectDuration, duration } = module.diagnostic();
  const wall = (prepareDuration + setupDuration + collectDuration + duration) / 1000;
  return { name: module.relativeModuleId, cpu: module.meta().cpuSeconds ?? 0, wall };
}
