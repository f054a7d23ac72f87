import { setMaxListeners } from "node:events";
import { Scope } from "../../kube/scope.ts";
import type { Runtime } from "../../runtime/runtime.ts";

/** For work that ends with the outer runtime, or sooner. */
export function subRuntime(outer: Runtime): { runtime: Runtime; stop(): void } {
  const scope = new Scope(outer.signal);
  setMaxListeners(0, scope.signal);
  return { runtime: { ...outer, signal: scope.signal }, stop: () => scope.abort() };
}
