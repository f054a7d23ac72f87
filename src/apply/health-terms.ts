/** What the rules of health read, and what they answer. */
import * as z from "zod";

export interface Health {
  state: "healthy" | "progressing" | "failed";
  /** Quotes nothing of the object. On a healthy one it says what has not run, or is still to come. */
  message?: string;
  /** A controller's own words, which may quote the object. */
  detail?: string;
  /** This often passes by itself, so believe it only once it has lasted. */
  provisional?: true;
}

/** A custom resource may put anything under a usual name, so what does not fit counts as absent. */
const lenient = <T>(schema: z.ZodType<T>): z.ZodType<T | undefined> => schema.optional().catch(undefined);
const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> => z.array(item).catch([]);
const sectionOf = <Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.infer<z.ZodObject<Shape>>> =>
  z.object(shape).catch(() => z.object(shape).parse({}));
const text = lenient(z.string());
const number = lenient(z.number());
const count = z.number().catch(0);
const flag = z.boolean().catch(false);
const texts = z.record(z.string(), z.string()).catch({});

const conditionSchema = z.object({
  type: text,
  status: text,
  reason: text,
  message: text,
  observedGeneration: number,
  lastUpdateTime: text,
});
export type Condition = z.infer<typeof conditionSchema>;

const containerStatuses = listOf(z.object({ state: lenient(z.object({ waiting: lenient(conditionSchema) })) }));

export const subjectSchema = z.object({
  metadata: sectionOf({
    generation: count,
    deletionTimestamp: text,
    labels: texts,
    annotations: texts,
    managedFields: listOf(z.object({ subresource: text, time: text })),
  }),
  spec: sectionOf({
    replicas: z.number().catch(1),
    paused: flag,
    suspend: flag,
    updateStrategy: lenient(z.object({ type: text, rollingUpdate: lenient(z.object({ partition: count })) })),
    parallelism: number,
    managedBy: text,
    restartPolicy: text,
    schedulingGates: listOf(z.unknown()),
    containers: listOf(z.object({ readinessProbe: z.unknown().optional() })),
    storageClassName: text,
    volumeName: text,
    type: text,
  }),
  status: sectionOf({
    observedGeneration: number,
    conditions: listOf(conditionSchema),
    phase: text,
    reason: text,
    message: text,
    replicas: count,
    updatedReplicas: count,
    readyReplicas: count,
    availableReplicas: count,
    currentRevision: text,
    updateRevision: text,
    desiredNumberScheduled: count,
    currentNumberScheduled: count,
    updatedNumberScheduled: count,
    numberAvailable: count,
    initContainerStatuses: containerStatuses,
    containerStatuses,
    loadBalancer: lenient(z.object({ ingress: listOf(z.unknown()) })),
  }),
});
/** The fields of every kind that some rule reads. */
export type Subject = z.infer<typeof subjectSchema>;

type Cause = Partial<Pick<Condition, "reason" | "message">>;

/** A reason of any other shape is free text. */
const REASON = /^[A-Z][A-Za-z]{0,63}$/;

export const HEALTHY: Health = { state: "healthy" };
export const UNSEEN = progressing("its controller has not seen the change");

export function noted(message: string): Health {
  return { state: "healthy", message };
}

export function progressing(message: string, cause?: Cause): Health {
  return { state: "progressing", ...wordsOf(message, cause) };
}

export function failed(message: string, cause?: Cause): Health {
  return { state: "failed", ...wordsOf(message, cause) };
}

export function provisionally(health: Health): Health {
  return { ...health, provisional: true };
}

export function conditionOf({ status }: Subject, type: string, value?: "True" | "False"): Condition | undefined {
  return status.conditions.find((condition) => condition.type === type && (!value || condition.status === value));
}

function wordsOf(ours: string, { reason = "", message }: Cause = {}): Pick<Health, "message" | "detail"> {
  const isWord = REASON.test(reason);
  const detail = [!isWord && reason, message].filter(Boolean).join(": ");
  return { message: isWord ? `${ours}: ${reason}` : ours, ...(detail && { detail }) };
}
