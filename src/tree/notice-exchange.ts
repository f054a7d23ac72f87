import type { Notices } from "../identity/notices.ts";
import type { Signed } from "../identity/signature.ts";
import { chunks } from "../runtime/collections.ts";
import { LIMITS } from "../tunnel/protocol.ts";
import type { TreeLink } from "./context.ts";
import type { Router } from "./router.ts";

/** Keeps the notices at both ends of every link the same: all of them when a link opens on a difference, then news. */
export function exchangeNotices(notices: Notices, router: Router): void {
  let source: TreeLink | undefined;
  router.onLink.add((link) => {
    if (link.hello.notices !== notices.version) send(link, notices.all());
  });
  router.handle("notices", (frame, link) => {
    source = link;
    try {
      notices.add(frame.notices);
    } finally {
      source = undefined;
    }
  });
  notices.onAdded.add((added) => {
    for (const link of router.links) if (link !== source) send(link, added);
  });
}

function send(link: TreeLink, notices: Signed[]): void {
  for (const part of chunks(notices, LIMITS.itemsPerFrame)) link.send({ type: "notices", notices: part });
}
