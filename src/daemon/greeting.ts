import { type DialOptions, dialer } from "../tunnel/dial.ts";
import { type Hello, LinkRefused } from "../tunnel/link.ts";

export interface Greeting {
  hello: Hello;
  certificate: string | undefined;
}

/**
 * Dials as the daemon does and reads the parent's first frame. It hangs up when `lifetime` aborts. It never says
 * hello, so the parent never counts this as a link: none can displace the daemon's own, or pass for its clone.
 */
export async function hearGreeting(address: string, options: DialOptions): Promise<Greeting> {
  const channel = await dialer(options)(address, options.lifetime);
  return new Promise((resolve, reject) => {
    channel.start({
      frame(frame) {
        if (frame.type === "hello") resolve({ hello: frame, certificate: channel.certificate });
        else reject(frame.type === "bye" ? new LinkRefused(frame) : new Error(`it began with ${frame.type}`));
      },
      alive: () => {},
      malformed: reject,
      closed: (cause) => reject(new Error(cause)),
    });
  });
}
