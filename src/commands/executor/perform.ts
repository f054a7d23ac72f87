import type { Clock } from "../../runtime/clock.ts";
import { applyManifests } from "./apply.ts";
import { Discovery } from "./discovery.ts";
import { Errand } from "./errand.ts";
import type { Perform } from "./executor.ts";
import { sendRequest } from "./request.ts";
import type { Shim } from "./shim.ts";

/** Well within the life of a grant, which must still hold afterwards. */
const DISCOVERY_TIMEOUT_SECONDS = 10;

export function performer(shim: Shim, clock: Clock): Perform {
  const perform: Perform = (command, idempotencyKey, signal, onWritten = () => {}) => {
    const errand = new Errand({ shim, clock, idempotencyKey, timeoutSeconds: command.timeoutSeconds, signal });
    return "manifests" in command
      ? applyManifests(command, errand, onWritten)
      : sendRequest(command, errand, onWritten);
  };
  perform.discover = (idempotencyKey, signal) => {
    const errand = new Errand({ shim, clock, idempotencyKey, timeoutSeconds: DISCOVERY_TIMEOUT_SECONDS, signal });
    const discovery = new Discovery(errand);
    return (ref) => discovery.find(ref, false);
  };
  return perform;
}
