import type { GatewayOptions } from "../gateway/server.ts";
import { UsageError } from "../runtime/errors.ts";
import { dialUrl, parseListenAddress } from "../tunnel/address.ts";
import { type Flags, wrong } from "./flag-values.ts";

export function gatewayOptionsOf(flags: Flags, hasModule: boolean): GatewayOptions | undefined {
  const listen = flags.listenAddress("gateway-listen");
  if (!listen) {
    const stray = ["gateway-advertise", "gateway-cert-file", "gateway-key-file"].find((flag) => flags.text(flag));
    if (stray) throw new UsageError(`--${stray} needs --gateway-listen`);
    return undefined;
  }
  if (!hasModule) throw new UsageError("--gateway-listen needs the cluster's API, and gateway among --modules");
  const [cert, key] = [flags.text("gateway-cert-file"), flags.text("gateway-key-file")];
  if (!cert !== !key) throw new UsageError("set both --gateway-cert-file and --gateway-key-file, or neither");
  return { listen, advertise: advertisedBy(flags), files: cert && key ? { cert, key } : undefined };
}

/** `host:port` reaches the gateway's own TLS. A URL is an ingress's. */
function advertisedBy(flags: Flags): GatewayOptions["advertise"] {
  const text = flags.text("gateway-advertise");
  if (text === undefined) return undefined;
  if (text.includes("@")) throw new UsageError("--gateway-advertise may not hold a user or password");
  const isIngress = !parseListenAddress(text);
  const url = isIngress ? text : `https://${text}`;
  if (!/^https:[^?#]*$/.test(url) || !dialUrl(url.replace("https", "wss"))) {
    throw wrong(
      "gateway-advertise",
      text,
      'is not a host:port or an https:// URL that users can dial; try "hub.example.com:8443"',
    );
  }
  return { url: new URL(url), isIngress };
}
