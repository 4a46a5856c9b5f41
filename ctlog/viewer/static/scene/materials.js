// Shader replacements for vtk.js. All layers are blended in one pass, in the order of their actors,
// because vtk.js's translucent pass needs extra buffers that are too slow without a GPU.

const createMaterial = (fragmentCode, vertexCode = "") => ({
  viewSpecificProperties: {
    OpenGL: {
      ShaderReplacements: [
        {
          shaderType: "Fragment",
          originalValue: "//VTK::Light::Impl",
          replacementValue: fragmentCode,
        },
        {
          shaderType: "Vertex",
          originalValue: "//VTK::Picking::Impl",
          replacementValue: vertexCode,
        },
      ],
    },
  },
});

const LIGHTING = `vec3 normal = normalVCVSOutput;
  float keyLight = dot(normal, vec3(-0.36, 0.62, 0.70));
  float highlight = pow(max(dot(normal, vec3(-0.19, 0.34, 0.92)), 0.0), 36.0);
  float rim = 1.0 - abs(normal.z);`;
const OPAQUE_SHADER = `${LIGHTING}
  gl_FragData[0] = vec4(diffuseColor * (0.52 + 0.56 * keyLight) + 0.3 * highlight, 1.0);`;
const MOVE_TO_FRONT = "gl_Position.z = 0.01 * gl_Position.z - 0.98;";
const MOVE_TO_BACK = "gl_Position.z = 0.01 * gl_Position.z + 0.98;";

const createTranslucentShader = (baseOpacity, rimOpacity) => `${LIGHTING}
  gl_FragData[0] = vec4(diffuseColor * (0.8 + 0.3 * keyLight) + 0.3 * highlight,
    ${baseOpacity} + ${rimOpacity} * rim * rim + 0.1 * highlight);`;
const createUnlitShader = (opacity) => `gl_FragData[0] = vec4(diffuseColor, ${opacity});`;

export const MATERIALS = {
  opaque: createMaterial(OPAQUE_SHADER),
  selectedDefect: createMaterial(OPAQUE_SHADER, MOVE_TO_FRONT),
  wood: createMaterial(createTranslucentShader("0.12", "0.66")),
  bark: createMaterial(createTranslucentShader("0.0", "0.3")),
  // Drawn behind everything, or the edges would cross the knots.
  boardEdges: createMaterial(createUnlitShader("0.13"), MOVE_TO_BACK),
  // More transparent in the end view, where the ends cover the defects.
  boardEnds: createMaterial(createUnlitShader("0.85 - 0.55 * pow(abs(normalVCVSOutput.z), 12.0)")),
  selectedBoard: createMaterial(createUnlitShader("0.3")),
  selectedBoardOutline: createMaterial(createUnlitShader("1.0"), MOVE_TO_FRONT),
};
