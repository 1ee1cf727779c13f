// The worlds of docs/wire.md. Copy this folder, and import it before the target.
export { serve } from "./serve.js";
export { type DispatchAdapter, dispatchPart } from "./dispatch.js";
export { type GateAdapter, gatePart } from "./gate.js";
export { loopPart } from "./loop.js";
export { type Budget, type LoopAdapter, type LoopStandIns, TOPICS } from "./loop-port.js";
export { type TaskAdapter, taskPart } from "./task.js";
export { agentPart } from "./agent.js";
export type { AgentAdapter, AgentStandIns, AgentTarget, ModelCall, Shown } from "./agent-port.js";
