import { afterAll } from "vitest";
import { borrowed, cpuSeconds } from "./cpu.ts";

// Each file has a process of its own, and this hook runs after all of the file's.
afterAll(({}, file) => {
  file.meta.cpuSeconds = cpuSeconds(process.pid) + borrowed.cpuSeconds;
});
