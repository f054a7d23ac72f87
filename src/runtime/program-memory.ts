import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import type { Cancel } from "./clock.ts";

/** A program can fill about 20 MiB in this time. */
const LOOK_EVERY_MS = 20;
const LOOKS_FOR_EACH_CENSUS = 10;

/** Calls back when a process and its descendants hold more than so much. It needs Linux's /proc. */
export function watchMemory(pid: number, limitBytes: number, onExcess: () => void): Cancel {
  // If memory runs out all the same, the kernel should choose this process and not ours.
  orNothing(() => writeFileSync(`/proc/${pid}/oom_score_adj`, "1000"));
  let family = [pid];
  let looks = 0;
  const timer = setInterval(() => {
    if (++looks % LOOKS_FOR_EACH_CENSUS === 0) family = familyOf(pid);
    if (family.reduce((sum, member) => sum + heldBytes(member), 0) > limitBytes) onExcess();
  }, LOOK_EVERY_MS);
  return () => clearInterval(timer);
}

/** Without the pages of files, such as its own code, which the kernel can take back. */
function heldBytes(pid: number): number {
  return Number(/^RssAnon:\s*(\d+)/m.exec(read(`/proc/${pid}/status`))?.[1] ?? 0) * 1024;
}

function familyOf(pid: number): number[] {
  const threads = orNothing(() => readdirSync(`/proc/${pid}/task`)) ?? [];
  const children = threads.flatMap((thread) => read(`/proc/${pid}/task/${thread}/children`).match(/\d+/g) ?? []);
  return [pid, ...children.flatMap((child) => familyOf(Number(child)))];
}

function read(path: string): string {
  return orNothing(() => readFileSync(path, "latin1")) ?? "";
}

/** A process can end at any moment. */
function orNothing<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
