/** What SQL may use. The kernel can read any file and call any host, so whatever is not here never reaches it. */
import { QueryError } from '#common';
import type { FormatInfo, FunctionInfo, Vocabulary } from '#kernel';

const names = (text: string): ReadonlySet<string> => new Set(text.trim().split(/\s+/));

/** Of the functions that the kernel does not call deterministic, those that touch nothing outside the query. */
const harmlessFunctions = names(`
  now now64 nowInBlock nowInBlock64 today yesterday UTCTimestamp localtime initialQueryStartTime
  rand rand64 randCanonical randConstant randBernoulli randBinomial randChiSquared randExponential randFisherF
  randLogNormal randNegativeBinomial randNormal randPoisson randStudentT randUniform
  randomString randomStringUTF8 randomFixedString randomPrintableASCII fuzzBits generateRandomStructure
  generateUUIDv4 generateUUIDv7 dateTimeToUUIDv7 generateSnowflakeID
  arrayJoin arrayShuffle arrayPartialShuffle arrayRandomSample arrayPartialSort arrayPartialReverseSort
  blockSize blockNumber blockSerializedSize rowNumberInBlock rowNumberInAllBlocks
  neighbor runningAccumulate runningDifference runningDifferenceStartingWithFirstValue
  isConstant toColumnTypeName dumpColumnStructure lowCardinalityIndices lowCardinalityKeys
  financialNetPresentValueExtended obfuscateQuery getSetting getSettingOrDefault
  currentDatabase currentSchemas currentUser authenticatedUser currentRoles enabledRoles defaultRoles
  currentProfiles enabledProfiles defaultProfiles buildId
  version revision timezone serverTimezone uptime hostName displayName connectionId connectionID shardNum shardCount
`);

/** Deterministic by the kernel's account, but they read the host, its memory, or SQL hidden in a string. */
const refusedFunctions = names(`
  addressToLine addressToLineWithInlines addressToSymbol demangle tid logTrace showCertificate flameGraph
  getMaxTableNameLengthForDatabase structureToCapnProtoSchema structureToProtobufSchema
`);

/** Their first argument names an aggregate in a string, and the kernel evaluates the parameters that it finds there. */
export const aggregateNamers = names('arrayReduce arrayReduceInRanges initializeAggregation');

/** Calls that the kernel's analyzer handles itself, so they are not in its list of functions. */
export const specialForms = names('exists grouping lambda untuple');

export function isFunctionAllowed({ name, aggregate, deterministic }: FunctionInfo): boolean {
  if (name.startsWith('__') || refusedFunctions.has(name)) return false;
  if (aggregate) return !name.startsWith('flameGraph');
  return deterministic || harmlessFunctions.has(name);
}

/** In lower case. */
export const tableFunctions = names(`
  numbers numbers_mt zeros zeros_mt primes generateseries generate_series generaterandom
  values sqlstandardvalues format null view viewexplain
`);

/** The kernel's system tables that describe the SQL dialect and nothing about the host. */
export const kernelSystemTables = names(`
  one numbers numbers_mt zeros zeros_mt primes functions aggregate_function_combinators data_type_families formats
  settings merge_tree_settings time_zones collations keywords codecs
`);

/** They fetch a schema from a host, or follow paths in their input. */
const refusedFormats = names('AvroConfluent DWARF');

export function allowedFormat(vocabulary: Vocabulary, name: string, direction: 'input' | 'output'): FormatInfo {
  const format = vocabulary.findFormat(name);
  if (!format) throw new QueryError('UNKNOWN_FORMAT', `Unknown format ${name}`);
  if (!format[direction]) throw new QueryError('UNKNOWN_FORMAT', `Format ${name} is not suitable for ${direction}`);
  if (refusedFormats.has(format.name)) throw refusal(`Format ${format.name}`);
  return format;
}

export function refusal(what: string): QueryError {
  return new QueryError('ACCESS_DENIED', `${what} is not allowed in Cubehouse`);
}
