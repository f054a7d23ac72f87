import type { EndpointOptions } from "../offload/endpoint/endpoint.ts";
import { UsageError } from "../runtime/errors.ts";
import { isWildcard, type ListenAddress, parseListenAddress } from "../tunnel/address.ts";
import { type Flags, wrong } from "./flag-values.ts";

export function offloadOptionsOf(flags: Flags, hasModule: boolean): EndpointOptions | undefined {
  const listen = flags.listenAddress("offload-listen");
  const text = flags.text("offload-advertise");
  if (!listen) {
    if (text !== undefined) throw new UsageError("--offload-advertise needs --offload-listen");
    return undefined;
  }
  if (!hasModule) throw new UsageError("--offload-listen needs the cluster's API, and offload among --modules");
  const { host, port } = (text === undefined ? { host: listen.host, port: undefined } : advertisedIn(text)) ?? {};
  if (host !== undefined && !isWildcard(host) && port !== 0) return { listen, host, port };
  if (text !== undefined)
    throw wrong("offload-advertise", text, 'is not a host:port that can be dialled; try "10.0.0.5:8443"');
  throw new UsageError(
    "the API server must be told where to dial: give --offload-listen a host, or set --offload-advertise",
  );
}

/** A pod's manifest says `[$(POD_IP)]:port`, because it cannot know which family that address will have. */
function advertisedIn(text: string): ListenAddress | undefined {
  return parseListenAddress(text.replace(/^\[(\d+(?:\.\d+){3})\]/, "$1"));
}
