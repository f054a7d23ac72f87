import type { Clock } from "../../runtime/clock.ts";
import { applyManifests } from "./apply.ts";
import { Errand } from "./errand.ts";
import type { Perform } from "./executor.ts";
import { sendRequest } from "./request.ts";
import type { Shim } from "./shim.ts";

export function performer(shim: Shim, clock: Clock): Perform {
  return (command, idempotencyKey, signal, onWritten = () => {}) => {
    const errand = new Errand({ shim, clock, idempotencyKey, timeoutSeconds: command.timeoutSeconds, signal });
    return "manifests" in command
      ? applyManifests(command, errand, onWritten)
      : sendRequest(command, errand, onWritten);
  };
}
