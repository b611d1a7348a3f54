// The file that the command line is given, for its knowledge base.
import { desk } from "../desk.ts";

export default desk({ knowledge: "handbook" });
