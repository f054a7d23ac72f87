import * as z from "zod";
import { variantSchema } from "../../api/delivery-spec.ts";

export const REVISION_FORMAT = 1;

/** What a source resolved to. It has no number, so a rollback has the very content that it brings back. */
export const revisionSchema = z.object({
  version: z.literal(REVISION_FORMAT),
  namespace: z.string(),
  /** Each as JSON text, with its placeholders. */
  manifests: z.array(z.string()),
  variants: z.array(variantSchema),
});
export type Revision = z.infer<typeof revisionSchema>;
