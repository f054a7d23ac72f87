import type { Member } from "../identity/member.ts";
import { messageOf } from "../runtime/errors.ts";
import type { Ending } from "../tunnel/link.ts";
import type { LinkPeer, TreeContext } from "./context.ts";

/** Who is at the other end, or why we will not deal with them. The message is for both ends to log. */
export function vetMember(context: TreeContext, certificate: string | undefined, role: string): Member | Ending {
  const { identity, notices, time } = context;
  let member: Member;
  try {
    member = identity.trust.identify(certificate ?? "");
  } catch (error) {
    return { reason: "ForeignCertificate", message: `the ${role} is not of this fleet: ${messageOf(error)}` };
  }
  const notice = notices.revocationOf(member.key);
  if (notice) return { reason: "Revoked", message: `${member.name} was revoked`, notice };
  // A clock that has not been set by a beacon may be years off, and must not lock a healthy peer out.
  if ((identity.isRoot || time.known) && member.expiresAtMs < time.nowMs()) {
    return { reason: "Expired", message: `the certificate of ${member.name} has expired, and must be renewed` };
  }
  return member;
}

/** As `vetMember`, for a link, which must also lead upward. */
export function vet(context: TreeContext, certificate: string | undefined, role: LinkPeer["role"]): Member | Ending {
  const { identity } = context;
  const member = vetMember(context, certificate, role);
  if ("reason" in member) return member;
  const [parent, child] = role === "parent" ? [member, identity.member] : [identity.member, member];
  if (parent.path.length >= child.path.length) {
    const paths = `${child.path.join("/")} cannot attach to ${parent.path.join("/")}`;
    return { reason: "NotHigher", message: `${paths}: a parent's home path must be the shorter` };
  }
  return member;
}
