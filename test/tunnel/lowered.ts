import { onTestFinished } from "vitest";

/** Lowers limits or time-outs in this process for one test, where reaching the real ones would take minutes. */
export function lower<T extends object>(table: T, values: Partial<Record<keyof T, number>>) {
  const real = { ...table };
  Object.assign(table, values);
  onTestFinished(() => void Object.assign(table, real));
}
