import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.zip.CRC32;
import loci.common.DebugTools;
import loci.formats.ImageReader;
import loci.formats.MetadataTools;
import loci.formats.ome.OMEXMLMetadata;

/** Prints a line per file: Bio-Formats' reader, the CRC-32 of all planes, and its OME-XML. */
public class DumpMetadata {
  public static void main(String[] paths) throws Exception {
    DebugTools.enableLogging("OFF");
    PrintStream output = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    for (String path : paths) {
      try (ImageReader reader = new ImageReader()) {
        OMEXMLMetadata metadata = (OMEXMLMetadata) MetadataTools.createOMEXMLMetadata();
        reader.setMetadataStore(metadata);
        reader.setId(path);
        CRC32 checksum = new CRC32();
        for (int t = 0; t < reader.getSizeT(); t++) {
          for (int z = 0; z < reader.getSizeZ(); z++) {
            for (int c = 0; c < reader.getEffectiveSizeC(); c++) {
              checksum.update(reader.openBytes(reader.getIndex(z, c, t)));
            }
          }
        }
        String xml = metadata.dumpXML().replaceAll("[\\r\\n]", " ");
        output.println(reader.getFormat() + "\t" + checksum.getValue() + "\t" + xml);
      }
    }
  }
}
