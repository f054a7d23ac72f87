import { Discovery } from "../../apply/discovery.ts";
import type { Clock } from "../../runtime/clock.ts";
import { DeadlineClient } from "./deadline-client.ts";
import type { Perform } from "./executor.ts";
import { applyManifests } from "./manifests.ts";
import { sendRequest } from "./request.ts";
import type { Shim } from "./shim.ts";

/** Well within the life of a grant, which must still hold afterwards. */
const DISCOVERY_TIMEOUT_SECONDS = 10;

export function performer(shim: Shim, clock: Clock): Perform {
  const perform: Perform = (command, idempotencyKey, signal, onWritten = () => {}) => {
    const client = new DeadlineClient({ shim, clock, idempotencyKey, timeoutSeconds: command.timeoutSeconds, signal });
    return "manifests" in command
      ? applyManifests(command, client, onWritten)
      : sendRequest(command, client, onWritten);
  };
  perform.discover = (idempotencyKey, signal) => {
    const client = new DeadlineClient({
      shim,
      clock,
      idempotencyKey,
      timeoutSeconds: DISCOVERY_TIMEOUT_SECONDS,
      signal,
    });
    const discovery = new Discovery(client);
    return (ref) => discovery.find(ref, false);
  };
  return perform;
}
